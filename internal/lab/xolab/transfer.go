package xolab

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
)

// largestTransfer bounds uploads and exports, which the lab holds in memory.
const largestTransfer = 256 * mib

func (s *Server) transferMethods() map[string]method {
	return map[string]method{
		"disk.import": {
			params: "sr:string name:string type:string description?:text", objects: []lookup{{"sr", "SR", administrate}},
			run: func(c *call) (any, error) {
				return fields{"$sendTo": s.offer("", func(w http.ResponseWriter, r *http.Request) { s.receiveDisk(w, r, c.fields) })}, nil
			},
		},
		"disk.exportContent": {params: "id:string", objects: []lookup{{"id", "VDI", view}}, run: s.exportDisk},
		"vm.createCloudInitConfigDrive": {
			params:  "vm:string sr:string config:string networkConfig?:string",
			objects: []lookup{{"vm", "VM", administrate}, {"sr", "SR", unchecked}},
			run: func(c *call) (any, error) {
				return true, s.addConfigDrive(s.vms[c.text("vm")], s.srs[c.text("sr")], c.text("config"), c.text("networkConfig"))
			},
		},
	}
}

// offer registers a path that serves one request, from anyone.
func (s *Server) offer(suffix string, handler http.HandlerFunc) string {
	token := rand.Text()
	s.transfers[token] = handler
	return "/api/" + token + suffix
}

func (s *Server) serveTransfer(w http.ResponseWriter, r *http.Request) {
	token, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/api/"), "/")
	handler, garbled := http.NotFound, false
	s.locked(func() {
		garbled = s.badTransfers > 0
		if garbled {
			s.badTransfers--
		}
		if offered := s.transfers[token]; offered != nil {
			handler = offered
			delete(s.transfers, token)
		}
	})
	if garbled {
		handler(httptest.NewRecorder(), r)
		http.Error(w, "<html><h1>502 Bad Gateway</h1></html>", http.StatusBadGateway)
		return
	}
	handler(w, r)
}

// showInDom0 leaves the cache as a transfer does: with the VBD by which XAPI attached the disk to dom0.
func (s *Server) showInDom0(disk *vdi) {
	if s.vdis[disk.id] == disk {
		s.inTransfer = disk
	}
	s.flush()
	s.inTransfer = nil
	s.changed()
}

// redirecting is xo-server's redirectToHttps, which the upgrade to a WebSocket passes by.
func (s *Server) redirecting(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var origin string
		s.locked(func() {
			if !s.faults.RedirectToHTTPS || r.TLS != nil || r.Header.Get("Upgrade") != "" || s.ctx.Err() != nil {
				return
			}
			if s.secure == nil {
				s.secure = httptest.NewUnstartedServer(s.http.Handler)
				s.secure.Config.ErrorLog = log.New(io.Discard, "", 0)
				s.secure.StartTLS()
			}
			origin = s.secure.URL
		})
		if origin == "" {
			next(w, r)
			return
		}
		http.Redirect(w, r, origin+r.URL.RequestURI(), http.StatusFound)
	}
}

func (s *Server) receiveDisk(w http.ResponseWriter, r *http.Request, params fields) {
	reply := fields{"jsonrpc": "2.0", "id": 0}
	image, err := uploadedFile(r, params.text("type"))
	if err == nil {
		s.locked(func() {
			storage := s.srs[params.text("sr")]
			var disk *vdi
			disk, err = s.addImage(params.text("name"), storage, image, s.faults.BlankImports)
			if err == nil {
				disk.description, reply["result"] = params.text("description"), disk.id
				s.showInDom0(disk)
			}
		})
	}
	if err != nil {
		w.WriteHeader(http.StatusInternalServerError)
		reply["error"] = rpcError{Code: -32000, Message: err.Error()}
	}
	_ = json.NewEncoder(w).Encode(reply)
}

func uploadedFile(r *http.Request, kind string) ([]byte, error) {
	if kind != "iso" {
		return nil, errors.New(`the lab imports only disks of type "iso"`)
	}
	// xo-server works the file's size out from the request's.
	if r.ContentLength < 0 || r.ContentLength > largestTransfer {
		return nil, errors.New("an upload needs a Content-Length, in the lab of at most 256 MiB")
	}
	form, err := r.MultipartReader()
	if err != nil {
		return nil, err
	}
	part, err := form.NextPart()
	if err != nil || part.FormName() != "file" {
		return nil, errors.New(`the upload has no part named "file"`)
	}
	return io.ReadAll(part)
}

// addImage stores a raw image. If it is lost, the disk is made and stays blank.
func (s *Server) addImage(label string, storage *sr, image []byte, lost bool) (*vdi, error) {
	if lost && storage.host != nil && storage.host != s.master {
		return s.addBlankVDI(label, storage, int64(len(image)))
	}
	volume, err := s.runtime.Import(bytes.NewReader(image), "raw")
	if err != nil {
		return nil, err
	}
	return s.addVDI(label, storage, volume, int64(len(image)))
}

func (s *Server) exportDisk(c *call) (any, error) {
	disk := s.vdis[c.text("id")]
	if disk.size > largestTransfer {
		return nil, errors.New("the lab exports disks of at most 256 MiB")
	}
	return fields{"$getFrom": s.offer("/"+url.PathEscape(disk.label+".vhd"), func(w http.ResponseWriter, _ *http.Request) {
		var raw []byte
		var err error
		s.locked(func() {
			err = s.notInUse(disk, "export")
			if err == nil {
				raw, err = disk.content()
				s.showInDom0(disk)
			}
		})
		// XAPI answers 200 before it attaches the disk, so a failure is a cut stream.
		if err == nil {
			_, _ = w.Write(dynamicVHD(raw))
		}
	})}, nil
}

func (d *vdi) content() ([]byte, error) {
	volume, err := d.volume.Open()
	if err != nil {
		return nil, err
	}
	defer volume.Close()
	return io.ReadAll(volume)
}

// dynamicVHD encodes a disk, leaving out its blank blocks.
func dynamicVHD(raw []byte) []byte {
	const sector, tableOffset = 512, 1536
	be := binary.BigEndian
	blocks := (len(raw) + vhdBlock - 1) / vhdBlock

	footer := make([]byte, sector)
	copy(footer, "conectix\x00\x00\x00\x02\x00\x01\x00\x00")
	be.PutUint64(footer[16:], sector)
	copy(footer[28:], "tap\x00")
	be.PutUint64(footer[40:], uint64(len(raw)))
	be.PutUint64(footer[48:], uint64(len(raw)))
	be.PutUint32(footer[60:], 3)
	be.PutUint32(footer[64:], vhdChecksum(footer))

	header := make([]byte, 2*sector)
	copy(header, "cxsparse\xff\xff\xff\xff\xff\xff\xff\xff")
	be.PutUint64(header[16:], tableOffset)
	be.PutUint32(header[24:], 1<<16)
	be.PutUint32(header[28:], uint32(blocks))
	be.PutUint32(header[32:], vhdBlock)
	be.PutUint32(header[36:], vhdChecksum(header))

	table := bytes.Repeat([]byte{0xff}, (4*blocks+sector-1)/sector*sector)
	var data []byte
	for i := range blocks {
		block := make([]byte, vhdBlock)
		copy(block, raw[i*vhdBlock:])
		if bytes.Count(block, []byte{0}) == vhdBlock {
			continue
		}
		be.PutUint32(table[4*i:], uint32((tableOffset+len(table)+len(data))/sector))
		data = append(append(data, bytes.Repeat([]byte{0xff}, sector)...), block...)
	}
	return bytes.Join([][]byte{footer, header, table, data, footer}, nil)
}

func vhdChecksum(structure []byte) uint32 {
	var sum uint32
	for _, b := range structure {
		sum += uint32(b)
	}
	return ^sum
}
