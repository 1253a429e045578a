package vm

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func TestAGuestsListOfInterfacesIsCleaned(t *testing.T) {
	reported := `[
		{"name": "lo", "hardware-address": "00:00:00:00:00:00", "ip-addresses": [{"ip-address": "127.0.0.1"}, {"ip-address": "::1"}]},
		{"name": "Ethernet 2", "hardware-address": "bc:24:11:00:00:01", "ip-addresses": [{"ip-address": "fe80::1%4"}]},
		{"name": "\u001b[2J$(x)", "hardware-address": "none", "ip-addresses": [{"ip-address": "nonsense"}]}` +
		strings.Repeat(`, {"name": "`+strings.Repeat("v", 100)+`"}`, 600) + "]"
	var list interfaceList
	if err := json.Unmarshal([]byte(reported), &list); err != nil {
		t.Fatal(err)
	}
	got := list.listed()
	const want = "[{lo 00:00:00:00:00:00 [127.0.0.1] [::1]} {Ethernet 2 BC:24:11:00:00:01 [] [fe80::1]} {??2J?(x)  [] []}]"
	if fmt.Sprint(got[:3]) != want || len(got) != maxInterfaces || len(got[3].Name) != maxInterfaceName {
		t.Errorf("got %d interfaces, from %v", len(got), got[:4])
	}
}
