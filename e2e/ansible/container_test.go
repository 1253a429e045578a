package ansible

import (
	"path/filepath"
	"strings"
	"testing"

	"firstboot/e2e/harness"
	"firstboot/internal/testenv"
)

func TestContainerExample(t *testing.T) {
	t.Parallel()
	const password, otherPassword = "correct-horse", "battery-staple"
	p := harness.StartProxmox(t)
	c := newController(t, p.Env()...)
	play := func(variables string, args ...string) output {
		example := filepath.Join(testenv.Root(t), "examples", "ansible", "container.yml")
		out := c.run(program(t, "ansible-playbook"), append(args, example, "--diff", "-vvv", "-e", "@"+c.write("vars.yml", variables))...)
		harness.HoldsNoSecret(t, out.text, password, otherPassword, p.Token().Secret)
		return out
	}
	play("root_password: "+password).changes(1).says("Container 100 is at ", "+memory: 1024").omits("WARNING")
	db, _ := p.Container(100)
	if db.Password != password || !db.Running || !strings.Contains(db.Config["mp0"], "backup=1") {
		t.Errorf("the container is %+v", db)
	}
	p.WritesNothing(func() {
		play("root_password: " + password).changes(0).says("Container 100 is at ").omits("WARNING")
		play("{data_gib: 9, root_password: "+otherPassword+"}", "--check").changes(1).says("+mp0: 9G", "set at creation alone")
	})
}
