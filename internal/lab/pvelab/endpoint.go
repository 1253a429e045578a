package pvelab

import (
	"cmp"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"firstboot/internal/lab/pvelab/schema"
)

// endpoint is a method on a path of the API.
type endpoint struct {
	method, path string
	segments     []string
	params       schema.Object
	variants     map[string]schema.Object // further parameters, chosen by the one named "type"
	lacks        []string                 // parameters that Proxmox takes, and the lab answers with a 501
	rule         rule
	handle       handler
	first        schema.Release
	kind         *kind // of the guests that it is about

	public     bool // needs no sign-in
	privileged bool // runs in one of pvedaemon's workers
	local      bool // stays on the node that was asked, although its path names one
	harmless   bool // changes nothing, although it is no GET
}

type handler func(*call) (any, error)

// Fields that many calls share.
var (
	nodeField    = schema.Formatted("pve-node")
	vmidField    = schema.Integer.As("pve-vmid").Between(100, 999999999)
	storageField = schema.Formatted("pve-storage-id")
	poolField    = schema.Formatted("pve-poolid")
	idField      = schema.Formatted("pve-configid")
	userField    = schema.Formatted("pve-userid").Length(64)

	pathFields = schema.Object{
		"node": nodeField, "vmid": vmidField, "storage": storageField, "poolid": poolField,
		"snapname": idField.Length(40), "group": idField, "rule": idField, "upid": schema.String,
		"volume": schema.String, "sid": schema.Formatted("pve-ha-resource-or-vm-id"),
		"userid": userField, "tokenid": schema.TokenName, "roleid": schema.Formatted("pve-roleid"),
	}
)

// api declares an endpoint by a line such as "GET /nodes/{node}".
func api(line string, r rule, handle handler, params ...schema.Object) *endpoint {
	e := &endpoint{rule: r, handle: handle, kind: qemu, params: schema.Object{}}
	e.method, e.path, _ = strings.Cut(line, " ")
	e.privileged = e.method != http.MethodGet
	e.segments = splitPath(e.path)
	if slices.Contains(e.segments, lxc.path) {
		e.kind = lxc
	}
	for _, segment := range e.segments {
		if name, isParam := placeholder(segment); isParam {
			e.params[name] = pathFields[name].Required()
		}
	}
	e.params = e.params.With(params...)
	return e
}

func (e *endpoint) inWorker() *endpoint  { e.privileged = true; return e }
func (e *endpoint) unproxied() *endpoint { e.local = true; return e }
func (e *endpoint) readOnly() *endpoint  { e.harmless = true; return e }
func (e *endpoint) anonymous() *endpoint { e.public = true; return e }
func (e *endpoint) since82() *endpoint   { e.first = schema.V82; return e }
func (e *endpoint) since92() *endpoint   { e.first = schema.V92; return e }

func (e *endpoint) lacking(names string) *endpoint { e.lacks = strings.Fields(names); return e }

func (e *endpoint) byType(variants map[string]schema.Object) *endpoint {
	e.variants = variants
	return e
}

func (e *endpoint) writes() bool { return e.method != http.MethodGet && !e.harmless }

func (e *endpoint) proxied() bool { return strings.HasPrefix(e.path, "/nodes/{node}") && !e.local }

func (e *endpoint) declared(params url.Values) schema.Object {
	if variant := e.variants[params.Get("type")]; variant != nil {
		return e.params.With(variant)
	}
	return e.params
}

// ruleIn accounts for release 8, where one privilege covers the whole guest agent.
func (e *endpoint) ruleIn(r schema.Release) rule {
	if r < schema.V92 && strings.Contains(e.path, "/agent") {
		return onVM("VM.Monitor")
	}
	return e.rule
}

var (
	endpoints     []*endpoint
	declareRoutes sync.Once
)

func allEndpoints() []*endpoint {
	declareRoutes.Do(func() {
		endpoints = slices.Concat(vmEndpoints(), powerEndpoints(), agentEndpoints(), containerEndpoints(), storageEndpoints(),
			clusterEndpoints(), accessEndpoints(), haEndpoints())
		for _, e := range endpoints {
			e.hideIntroduced()
		}
	})
	return endpoints
}

func splitPath(path string) []string {
	return strings.FieldsFunc(path, func(r rune) bool { return r == '/' })
}

func placeholder(segment string) (string, bool) {
	return strings.Trim(segment, "{}"), segment[0] == '{'
}

func findEndpoint(r schema.Release, method, path string) (*endpoint, map[string]any) {
	segments := splitPath(path)
	for _, e := range allEndpoints() {
		if e.method != method || e.first > r {
			continue
		}
		if values := e.match(segments); values != nil {
			return e, values
		}
	}
	return nil, nil
}

func (e *endpoint) match(segments []string) map[string]any {
	// A volume's name has slashes of its own.
	if last := len(e.segments) - 1; e.segments[last] == "{volume}" && len(segments) > last {
		segments = append(segments[:last:last], strings.Join(segments[last:], "/"))
	}
	if !slices.EqualFunc(e.segments, segments, func(want, got string) bool { return want[0] == '{' || want == got }) {
		return nil
	}
	values := map[string]any{}
	for i, segment := range e.segments {
		if name, isParam := placeholder(segment); isParam {
			values[name] = segments[i]
		}
	}
	return values
}

// rule is the privilege check ahead of a handler. The zero rule admits whoever signed in.
type rule struct {
	path       string   // may hold {parameters}; it fails when one is absent
	privileges []string // any of them will do
	all, oneOf []rule
}

var anyone rule

func on(path string, privileges ...string) rule { return rule{path: path, privileges: privileges} }
func onVM(privileges ...string) rule            { return on("/vms/{vmid}", privileges...) }
func onStorage(privileges ...string) rule       { return on("/storage/{storage}", privileges...) }
func allOf(rules ...rule) rule                  { return rule{all: rules} }
func oneOf(rules ...rule) rule                  { return rule{oneOf: rules} }

var rulePlaceholder = regexp.MustCompile(`\{\w+\}`)

func (c *call) checkRule(r rule) error {
	var err error
	for _, each := range r.all {
		err = cmp.Or(err, c.checkRule(each))
	}
	if len(r.oneOf) > 0 && !slices.ContainsFunc(r.oneOf, func(one rule) bool { return c.checkRule(one) == nil }) {
		return forbidden("")
	}
	if r.path == "" {
		return err
	}
	path := rulePlaceholder.ReplaceAllStringFunc(r.path, func(segment string) string {
		name, _ := placeholder(segment)
		if !c.has(name) {
			err = badParameter(name, "property is missing and it is not optional")
		}
		return c.text(name)
	})
	return cmp.Or(err, c.require(path, r.privileges...))
}
