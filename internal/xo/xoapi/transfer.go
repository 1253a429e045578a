package xoapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"strings"
)

// Image is a raw disk image, or an ISO, and the VDI to make of it.
type Image struct {
	SR, Name, Description string
	Content               io.ReaderAt
	Size                  int64
}

// MayImport reports whether the user may import disks to an SR. It makes none.
func (c *Client) MayImport(ctx context.Context, sr string) (bool, error) {
	if admin, err := c.IsAdmin(ctx); admin || err != nil {
		return admin, err
	}
	// Only administrators may list ACLs, so the way to know is to ask for an upload's path and not use it.
	_, err := c.uploadPath(ctx, Image{SR: sr, Name: "unused"})
	if HasCode(err, Unauthorized) {
		return false, nil
	}
	return err == nil, err
}

func (c *Client) uploadPath(ctx context.Context, image Image) (string, error) {
	var ticket struct {
		Path string `json:"$sendTo"`
	}
	// To Xen Orchestra, "iso" is any raw image.
	err := c.Read(ctx, "disk.import", Params{"sr": image.SR, "name": image.Name, "description": image.Description, "type": "iso"}, &ticket)
	return ticket.Path, err
}

// Import streams an image into a new VDI, and returns its id.
func (c *Client) Import(ctx context.Context, image Image) (string, error) {
	path, err := c.uploadPath(ctx, image)
	if err != nil {
		return "", err
	}
	// The server takes the image's size from Content-Length, so the form's frame is built first.
	var frame bytes.Buffer
	form := multipart.NewWriter(&frame)
	_, err = form.CreateFormFile("file", "image")
	opening := frame.Len()
	if err := errors.Join(err, form.Close()); err != nil {
		return "", err
	}
	body := func() io.ReadCloser {
		head, tail := frame.Bytes()[:opening], frame.Bytes()[opening:]
		return io.NopCloser(io.MultiReader(bytes.NewReader(head), io.NewSectionReader(image.Content, 0, image.Size), bytes.NewReader(tail)))
	}
	request, err := c.transfer(ctx, http.MethodPost, path, body())
	if err != nil {
		return "", err
	}
	request.GetBody = func() (io.ReadCloser, error) { return body(), nil }
	request.ContentLength = int64(frame.Len()) + image.Size
	request.Header.Set("Content-Type", form.FormDataContentType())
	response, err := c.http.Do(request)
	if err != nil {
		return "", fmt.Errorf("uploading: %w", unanswered(err))
	}
	defer response.Body.Close()
	var reply struct {
		Result string
		Error  struct{ Message string }
	}
	switch err := json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&reply); {
	case err == nil && reply.Result != "":
		return reply.Result, nil
	case reply.Error.Message == "" && (response.StatusCode == http.StatusOK || isFromGateway(response)):
		return "", fmt.Errorf("uploading: %w: HTTP %s", errOutage, response.Status)
	}
	return "", fmt.Errorf("uploading: %s", strings.TrimSpace("HTTP "+response.Status+" "+reply.Error.Message))
}

// unanswered makes an outage of a transfer's failure, unless waiting cannot mend it.
func unanswered(err error) error {
	if isLasting(err) {
		return errors.New(explain(err))
	}
	return fmt.Errorf("%w: %w", errOutage, withoutURL(err))
}

// isFromGateway reports a failure that xo-server does not give itself.
func isFromGateway(response *http.Response) bool {
	return response.StatusCode > http.StatusInternalServerError
}

// Export returns the content of a small VDI that no running VM uses.
func (c *Client) Export(ctx context.Context, vdi string) (content []byte, err error) {
	err = ThroughOutage(ctx, func() error {
		content, err = c.export(ctx, vdi)
		return err
	})
	return content, err
}

func (c *Client) export(ctx context.Context, vdi string) ([]byte, error) {
	var ticket struct {
		Path string `json:"$getFrom"`
	}
	if err := c.Read(ctx, "disk.exportContent", Params{"id": vdi}, &ticket); err != nil {
		return nil, err
	}
	request, err := c.transfer(ctx, http.MethodGet, ticket.Path, nil)
	if err != nil {
		return nil, err
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, fmt.Errorf("downloading: %w", unanswered(err))
	}
	defer response.Body.Close()
	if isFromGateway(response) {
		return nil, fmt.Errorf("downloading: %w: HTTP %s", errOutage, response.Status)
	} else if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("downloading: HTTP %s", response.Status)
	}
	vhd, err := io.ReadAll(io.LimitReader(response.Body, 2*largestExport))
	if err != nil {
		return nil, fmt.Errorf("downloading: %w", err)
	}
	return decodeVHD(vhd)
}

func (c *Client) transfer(ctx context.Context, method, path string, body io.Reader) (*http.Request, error) {
	if !strings.HasPrefix(path, "/") {
		return nil, errors.New("the server offered no path for the transfer")
	}
	request, err := http.NewRequestWithContext(ctx, method, c.base.String()+path, body)
	return request, withoutURL(err)
}
