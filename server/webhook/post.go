package webhook

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"ringside/spec"
)

const (
	timeout = 10 * time.Second
	// maxText is the length in bytes that Slack advises a message to stay under.
	maxText       = 4000
	maxRetryAfter = time.Hour
)

// slackRefusals are the bodies of Slack's answers that no later try can change.
var slackRefusals = []string{
	"action_prohibited", "channel_is_archived", "channel_not_found", "invalid_payload", "invalid_token",
	"no_service", "no_team", "no_text", "user_not_found",
}

// target is where a receiver's events go.
type target struct {
	URL    string `json:"url"`
	Secret string `json:"secret"`
}

// failure is a delivery that did not succeed.
type failure struct {
	// reason has no part of the URL but its host and port.
	reason string
	// status is 0 if there was no answer.
	status     int
	retryAfter time.Duration
	// final says that there is no point in another try.
	final bool
}

// refused reports whether the receiver is up, and does not take the event.
func (f *failure) refused() bool {
	busy := f.status == http.StatusRequestTimeout || f.status == http.StatusTooManyRequests
	return f.status != 0 && f.status < http.StatusInternalServerError && !busy
}

// message is an event with the fields that keep Slack from formatting its text, and from fetching the links in it.
type message struct {
	spec.Event
	Mrkdwn      bool `json:"mrkdwn"`
	UnfurlLinks bool `json:"unfurl_links"`
	UnfurlMedia bool `json:"unfurl_media"`
}

var chatEscaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

// chatText escapes the characters with which Slack marks mentions and links, and cuts out the middle of a long text.
func chatText(text string) string {
	if escaped := chatEscaper.Replace(text); len(escaped) <= maxText {
		return escaped
	}
	const tailLength = 200 // enough for a note that more events are left out
	letters := []rune(text)
	split := max(len(letters)-tailLength, 0)
	tail := "…" + chatEscaper.Replace(string(letters[split:]))
	var head strings.Builder
	for _, letter := range letters[:split] {
		escaped := chatEscaper.Replace(string(letter))
		if head.Len()+len(escaped)+len(tail) > maxText {
			break
		}
		head.WriteString(escaped)
	}
	return head.String() + tail
}

// post makes one try, and returns nil if it succeeded. It follows no redirect.
func (s *Service) post(ctx context.Context, to target, event spec.Event) *failure {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	event.Text = chatText(event.Text)
	body, err := json.Marshal(message{Event: event})
	if err != nil {
		return &failure{reason: "the event cannot be encoded: " + err.Error(), final: true}
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, to.URL, bytes.NewReader(body))
	if err != nil {
		return &failure{reason: "the URL is not valid", final: true}
	}
	sign(request, to.Secret, body)
	response, err := s.transport.RoundTrip(request)
	if err != nil {
		return &failure{reason: describeUnanswered(err)}
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(io.LimitReader(response.Body, 1<<10)) // the status alone says whether it arrived
	if response.StatusCode/100 == 2 {
		return nil
	}
	return failureOf(response, strings.TrimSpace(string(answer)))
}

func sign(request *http.Request, secret string, body []byte) {
	stamp := strconv.FormatInt(time.Now().Unix(), 10)
	signature := hmac.New(sha256.New, []byte(secret))
	fmt.Fprintf(signature, "%s.%s", stamp, body)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Ringside-Timestamp", stamp)
	request.Header.Set("Ringside-Signature", fmt.Sprintf("sha256=%x", signature.Sum(nil)))
	if user := request.URL.User; user != nil {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
	}
}

// describeUnanswered quotes only errors that cannot hold the receiver's own words, which may repeat the URL.
func describeUnanswered(err error) string {
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Sprintf("it did not answer within %v", timeout)
	}
	if network, is := errors.AsType[*net.OpError](err); is {
		return network.Error()
	}
	if certificate, is := errors.AsType[*tls.CertificateVerificationError](err); is {
		return fmt.Sprintf("%.300v", certificate)
	}
	return "it hung up, or did not answer in the URL's protocol"
}

func failureOf(response *http.Response, answer string) *failure {
	status := response.StatusCode
	f := &failure{status: status, retryAfter: parseRetryAfter(response.Header.Get("Retry-After"))}
	f.reason = strings.TrimSpace(fmt.Sprintf("it answered %d %s", status, http.StatusText(status)))
	switch {
	case status/100 == 3:
		f.reason += ", and redirects are not followed"
	case f.refused() && slices.Contains(slackRefusals, answer):
		f.reason += ": " + answer
		f.final = true
	}
	return f
}

// parseRetryAfter reads seconds or a date. Anything else is 0.
func parseRetryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil {
		return min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	if date, err := http.ParseTime(header); err == nil {
		return min(max(time.Until(date), 0), maxRetryAfter)
	}
	return 0
}
