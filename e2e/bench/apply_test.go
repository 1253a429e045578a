package bench

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"firstboot/e2e/harness"
	"firstboot/internal/lab/guest"
	"firstboot/internal/lab/modelguest"
	"firstboot/internal/pve/pveapi"
)

// parallelism is that of both CLIs by default.
const parallelism = 10

// BenchmarkApply compares an apply, less one that has no VM to make, with bare API calls.
func BenchmarkApply(b *testing.B) {
	for _, count := range []int{1, 10, 100} {
		b.Run(fmt.Sprint("vms=", count), func(b *testing.B) {
			samples := map[int]int{1: 5, 10: 3, 100: 1}[count]
			bare := median(samples, func() float64 { return bareCalls(b, count).Seconds() })
			measure(b, []contender{firstboot, inBpgsSyntax, bpg, tuned, telmate}, func(b *testing.B, c contender) {
				idle := c.workspace(harness.StartProxmox(b))
				startUp := median(5, func() float64 { return apply(idle, 0).Elapsed.Seconds() })
				var requests int
				whole := median(samples, func() float64 {
					lab := harness.StartProxmox(b, withRealTiming)
					result := apply(c.workspace(lab), count)
					requests = len(lab.Requests())
					return result.Elapsed.Seconds()
				})
				b.ReportMetric(whole, "s-apply")
				b.ReportMetric(startUp, "s-start-up")
				b.ReportMetric(bare, "s-bare")
				b.ReportMetric((whole-startUp)/bare, "x-bare")
				b.ReportMetric(float64(requests), "requests")
			})
		})
	}
}

// bareCalls makes only the two calls that each clone needs, with ids known beforehand.
func bareCalls(b *testing.B, count int) time.Duration {
	lab := harness.StartProxmox(b, withRealTiming)
	token := lab.Token()
	api, err := pveapi.New(pveapi.Config{URL: lab.URL(), TokenID: token.TokenID, TokenSecret: token.Secret, CAFile: lab.CAFile()})
	if err != nil {
		b.Fatal(err)
	}
	settings := pveapi.Params{
		"memory": "2048", "cores": "2", "ciuser": "ops", "ipconfig0": "ip=dhcp",
		"sshkeys": strings.ReplaceAll(url.QueryEscape(lab.Key), "+", "%20"),
	}
	group, ctx := errgroup.WithContext(b.Context())
	group.SetLimit(parallelism)
	began := time.Now()
	for i := range count {
		group.Go(func() error {
			task, err := api.Start(ctx, http.MethodPost, "/nodes/n1/qemu/9000/clone",
				pveapi.Params{"newid": strconv.Itoa(100 + i), "name": fmt.Sprint("web", i), "full": "0"})
			if err == nil {
				err = awaitTask(ctx, api, task)
			}
			if err != nil {
				return err
			}
			return api.Do(ctx, http.MethodPut, pveapi.Path("nodes", "n1", "qemu", 100+i, "config"), settings, nil)
		})
	}
	if err := group.Wait(); err != nil {
		b.Fatal(err)
	}
	return time.Since(began)
}

// awaitTask polls every 50 ms, so that the baseline owes nothing to the client's own pacing.
func awaitTask(ctx context.Context, api *pveapi.Client, task pveapi.UPID) error {
	for ; ; time.Sleep(50 * time.Millisecond) {
		var state struct{ Status, ExitStatus string }
		err := api.Get(ctx, pveapi.Path("nodes", task.Node(), "tasks", task, "status"), nil, &state)
		if err != nil || state.ExitStatus == "OK" {
			return err
		}
		if state.Status == "stopped" {
			return fmt.Errorf("%s: %s", task, state.ExitStatus)
		}
	}
}

// BenchmarkVerdict measures the time from the end of cloud-init to the CLI's exit.
func BenchmarkVerdict(b *testing.B) {
	const ownSeed = `cloud_init { user_data = "#cloud-config\nruncmd: [date]\n" }`
	running := stoppedClone.Without("vm_state")
	measure(b, []contender{
		{name: "agent", vm: running},
		{name: "agent-and-console", vm: running.With(ownSeed)},
		{name: "console", vm: running.With(ownSeed, "agent = 0")},
	}, func(b *testing.B, c contender) {
		var boots, worst float64
		typical := median(5, func() float64 {
			// Boots of several lengths, so that none is in step with a poll.
			boots++
			finished := make(chan time.Time, 1)
			guests := modelguest.New(modelguest.Options{
				BootDelay: 10*time.Second + time.Duration(boots*730)*time.Millisecond,
				Finished:  func(_ guest.Machine, at time.Time) { finished <- at },
			})
			apply(c.workspace(harness.StartProxmoxOn(b, guests, withRealTiming)), 1).Omits("unverified")
			late := time.Since(<-finished).Seconds()
			worst = max(worst, late)
			return late
		})
		b.ReportMetric(typical, "s-median")
		b.ReportMetric(worst, "s-worst")
	})
}
