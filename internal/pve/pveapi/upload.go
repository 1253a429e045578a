package pveapi

import (
	"bytes"
	"context"
	"io"
	"mime/multipart"
	"net/http"
)

// File is something to put on a storage.
type File struct {
	// Content is the storage content type: "iso", "import" or "vztmpl".
	Content string
	Name    string
	Data    *io.SectionReader
	// SHA256, when set, is checked by the node.
	SHA256 string
}

// Upload puts a file on a storage, over any file of the same name, and waits until it is there.
func (c *Client) Upload(ctx context.Context, node, storage string, file File) error {
	var upid UPID
	req := request{method: http.MethodPost, path: Path("nodes", node, "storage", storage, "upload"), upload: newMultipartBody(file)}
	if err := c.sendSignedIn(ctx, req, &upid); err != nil {
		return err
	}
	_, err := c.Wait(ctx, upid)
	return err
}

// multipartBody has a known length, because Proxmox refuses chunked requests.
type multipartBody struct {
	contentType string
	head, tail  []byte
	data        *io.SectionReader
}

// newMultipartBody writes to memory alone, which cannot fail.
func newMultipartBody(file File) *multipartBody {
	var buffer bytes.Buffer
	writer := multipart.NewWriter(&buffer)
	// Proxmox reads the fields in this order and no other.
	_ = writer.WriteField("content", file.Content)
	if file.SHA256 != "" {
		_ = writer.WriteField("checksum-algorithm", "sha256")
		_ = writer.WriteField("checksum", file.SHA256)
	}
	_, _ = writer.CreateFormFile("filename", file.Name)
	headLength := buffer.Len()
	_ = writer.Close()
	return &multipartBody{writer.FormDataContentType(), buffer.Bytes()[:headLength], buffer.Bytes()[headLength:], file.Data}
}

func (b *multipartBody) request(ctx context.Context, address string) (*http.Request, error) {
	body := io.MultiReader(bytes.NewReader(b.head), io.NewSectionReader(b.data, 0, b.data.Size()), bytes.NewReader(b.tail))
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, address, body)
	if err != nil {
		return nil, err
	}
	req.ContentLength = int64(len(b.head)+len(b.tail)) + b.data.Size()
	req.Header.Set("Content-Type", b.contentType)
	return req, nil
}
