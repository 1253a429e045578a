package storage

import (
	"crypto/rand"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"runtime/debug"
	"strconv"
	"strings"
	"testing"

	"github.com/ulikunitz/xz"

	"firstboot/internal/pve/config"

	"firstboot/internal/pve/cluster"
	"firstboot/internal/pve/pveapi"
)

// BenchmarkTenGigabyteImage downloads, unpacks and uploads a raw image of 10 GiB, of which one part in 64 is data.
// The peak is that of the whole process, both servers included. The node is a sink, since the lab would keep the file.
func BenchmarkTenGigabyteImage(b *testing.B) {
	const part, parts, limit = 64 << 20, 160, 100e6
	node := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if received := must(io.Copy(io.Discard, r.Body)); r.Method == http.MethodPost && received < part*parts {
			b.Errorf("the node got %d bytes", received)
		}
		must(io.WriteString(w, map[string]string{http.MethodGet: `{"data":{"version":"9.0"}}`, http.MethodPost: `{"data":null}`}[r.Method]))
	}))
	defer node.Close()
	kinds := maps.Clone(packers)
	kinds["xz-9"] = func(w io.Writer) io.WriteCloser { return must(xz.WriterConfig{DictCap: 64 << 20}.NewWriter(w)) }
	for _, kind := range config.SortedKeys(kinds) {
		b.Run(kind, func(b *testing.B) {
			data := make([]byte, part)
			must(rand.Read(data[:part/64]))
			member := packWith(kinds[kind], string(data))
			web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				for range parts {
					must(io.Copy(w, strings.NewReader(member)))
				}
			}))
			defer web.Close()
			api := must(pveapi.New(pveapi.Config{URL: node.URL, TokenID: "a@pve!a", TokenSecret: "a"}))
			files := New(cluster.New(api, cluster.Options{}))
			debug.FreeOSMemory()
			if err := os.WriteFile("/proc/self/clear_refs", []byte("5"), 0); err != nil {
				b.Skip("cannot reset the peak of memory: ", err)
			}
			b.SetBytes(part * parts)
			for b.Loop() {
				p := must(files.load(b.Context(), Source{URL: web.URL}, true))
				if err := files.send(b.Context(), "n1", "local:import/a.raw", p); err != nil {
					b.Fatal(err)
				}
				p.Close()
			}
			kibibytes := regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(must(os.ReadFile("/proc/self/status")))[1]
			peak := must(strconv.Atoi(string(kibibytes))) << 10
			b.ReportMetric(float64(peak)/1e6, "peak-MB")
			if peak > limit {
				b.Errorf("the peak was %d bytes", peak)
			}
		})
	}
}
