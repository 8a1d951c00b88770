package images

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"ringside/spec"
)

// brokenDownload is a layer that did not arrive whole.
type brokenDownload struct{ error }

func (b brokenDownload) Unwrap() error { return b.error }

// statusOf is the registry's HTTP status, or 0 if it gave none.
func statusOf(err error) int {
	if answer, answered := errors.AsType[*transport.Error](err); answered {
		return answer.StatusCode
	}
	return 0
}

func isDenial(err error) bool {
	return statusOf(err) == http.StatusUnauthorized || statusOf(err) == http.StatusForbidden
}

func isFullDisk(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// explain gives a failed pull its cause. It leaves alone an error of the server's or of the node's files.
func explain(r *Request, err error) error {
	if err == nil || errors.As(err, new(*spec.Cause)) || errors.As(err, new(*spec.Problem)) {
		return err
	}
	cause := func(code, what, advice string) error {
		return &spec.Cause{Code: code, Evidence: fmt.Sprintf("%s: %.400s", what, withoutPassword(describe(err), r.Login)), Advice: advice}
	}
	switch status := statusOf(err); {
	case isFullDisk(err):
		return cause(spec.CauseDiskFull, "the worker's data folder has no room for "+r.Image,
			"Free space there, or give the worker a --data on a larger disk. A pull needs about six times the image's download size for a while.")
	case errors.As(err, new(*fs.PathError)), errors.As(err, new(*os.LinkError)):
		return err
	case errors.As(err, new(*tls.CertificateVerificationError)): // It comes before the answer to a second try in plain HTTP.
		return cause(spec.CauseRegistryUnreachable, "cannot trust the registry of "+r.Image,
			"Check the registry's name. If a private CA signed its certificate, give the workers that CA in SSL_CERT_FILE.")
	case isDenial(err) && r.Login == "":
		return cause(spec.CauseImageDenied, "the registry wants a login for "+r.Image,
			"Check the name, since some registries answer so for one that does not exist. Store USER:PASSWORD as a secret, and name it in image_login.")
	case isDenial(err):
		return cause(spec.CauseImageDenied, "the registry refused the login for "+r.Image,
			"Check the image's name, and that the secret in image_login holds a current USER:PASSWORD that may pull it.")
	case status == http.StatusNotFound || status == http.StatusBadRequest:
		return cause(spec.CauseImageNotFound, "the registry does not have "+r.Image,
			"Check its path and its tag. If the run's digest has been deleted since it first started, submit the run again.")
	case status != 0 || errors.As(err, new(net.Error)) || errors.As(err, new(brokenDownload)) || errors.Is(err, io.ErrUnexpectedEOF):
		return cause(spec.CauseRegistryUnreachable, "cannot pull "+r.Image,
			"Check the registry's name, its limits on pulls, and the workers' way to it, such as HTTPS_PROXY.")
	}
	return cause(spec.CauseImageUnusable, "cannot use "+r.Image, "Build it for Linux on the nodes' architecture, and check that `apptainer pull` takes it.")
}

// describe leaves the request out of a registry's answer, since a redirect's URL may be signed.
func describe(err error) string {
	if distrust, distrusted := errors.AsType[*tls.CertificateVerificationError](err); distrusted {
		return distrust.Error()
	}
	answer, answered := errors.AsType[*transport.Error](err)
	if !answered {
		return strings.Join(strings.Fields(err.Error()), " ")
	}
	text := fmt.Sprintf("it answered %d %s", answer.StatusCode, http.StatusText(answer.StatusCode))
	if len(answer.Errors) > 0 {
		text += " (" + answer.Errors[0].Message + ")"
	}
	return text
}

func withoutPassword(text, login string) string {
	if _, password, _ := strings.Cut(strings.TrimSpace(login), ":"); password != "" {
		return strings.ReplaceAll(text, password, "[password]")
	}
	return text
}
