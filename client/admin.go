package client

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"

	"ringside/spec"
)

// Tokens lists the tokens, without their values.
func (c *Client) Tokens(ctx context.Context) (spec.TokenList, error) {
	return get[spec.TokenList](ctx, c, "/tokens", nil)
}

// RevokeToken ends a token, its browsers' sessions and its sockets.
func (c *Client) RevokeToken(ctx context.Context, id string) error {
	return c.delete(ctx, "/tokens/"+url.PathEscape(id))
}

// Audit reads a page of the audit record, newest first. cursor is the Next of the page before.
func (c *Client) Audit(ctx context.Context, limit int, cursor string) (spec.ChangeList, error) {
	return get[spec.ChangeList](ctx, c, "/audit", params{}.number("limit", limit).text("cursor", cursor).values())
}

// Backup writes the server's whole database to w. After an error, what was written is not whole.
func (c *Client) Backup(ctx context.Context, w io.Writer) error { return c.backup(ctx, w, nil) }

// BackupWithoutObjects is [Client.Backup] without the logs and files that the server keeps in an object store.
func (c *Client) BackupWithoutObjects(ctx context.Context, w io.Writer) error {
	return c.backup(ctx, w, url.Values{"without_objects": {"true"}})
}

func (c *Client) backup(ctx context.Context, w io.Writer, query url.Values) error {
	response, err := c.do(ctx, request{method: http.MethodGet, path: "/backup", query: query, header: http.Header{"Te": {"trailers"}}})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	size, err := io.Copy(w, response.Body)
	if why := response.Trailer.Get("Ringside-Error"); why != "" {
		return errors.New(why)
	}
	if err != nil {
		return err
	}
	// A proxy may have dropped the trailer.
	if size == 0 {
		return errors.New("the server sent nothing; its log has the cause")
	}
	return nil
}

// CreateToken makes a token.
func (c *Client) CreateToken(ctx context.Context, who spec.Identity) (spec.Token, error) {
	return post[spec.Token](ctx, c, "/tokens", nil, who)
}

// Identity says who the client's token speaks for.
func (c *Client) Identity(ctx context.Context) (spec.Identity, error) {
	return get[spec.Identity](ctx, c, "/session", nil)
}
