package xenorchestra

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"firstboot/internal/provider/tfkit"
	"firstboot/internal/xo/xoapi"
)

// lookup describes a data source.
type lookup struct {
	name, description string
	find              func(context.Context, *xoapi.Client, tfkit.Arguments) (tfkit.Facts, error)
	attributes        fields
}

func (p xoProvider) DataSources(context.Context) (all []func() datasource.DataSource) {
	for _, l := range []lookup{
		poolLookup, poolsLookup, hostLookup, hostsLookup, vmsLookup(),
		templateLookup, srLookup, vdiLookup, networkLookup, pifLookup, cloudConfigLookup, resourceSetLookup, userLookup,
	} {
		source := tfkit.Lookup{TypeName: typePrefix + l.name, Description: l.description, Attributes: l.attributes}
		source.Explain = func(_ tfkit.Arguments, err error) (string, string) {
			return "Cannot look up the " + source.TypeName, sentence(err)
		}
		source.Find = func(ctx context.Context, given tfkit.Arguments) (tfkit.Facts, error) {
			if p.engine == nil {
				return nil, errUnconfigured
			}
			return l.find(ctx, p.engine.API, given)
		}
		all = append(all, func() datasource.DataSource { return source })
	}
	return all
}

type fields = map[string]schema.Attribute

// Attributes that many data sources have.
var (
	foundID    = foundText("Its id in Xen Orchestra.")
	givenName  = givenText("Its name, compared exactly.")
	sortBy     = optionalText("`id` or `name_label`.", oneOf("id", "name_label"))
	sortOrder  = optionalText("`asc` or `desc`.", oneOf("asc", "desc"))
	filterText = textOrActual("Narrows the search.")
	filterTags = schema.SetAttribute{ElementType: types.StringType, Optional: true, Computed: true,
		Description: "Tags that must all be there."}
)

var givenText, foundText = tfkit.RequiredText, tfkit.ComputedText

func foundCount(description string) schema.Attribute {
	return schema.Int64Attribute{Computed: true, Description: description}
}

func foundFlag(description string) schema.Attribute {
	return schema.BoolAttribute{Computed: true, Description: description}
}

func foundList(element attr.Type, description string) schema.Attribute {
	return schema.ListAttribute{ElementType: element, Computed: true, Description: description}
}

// inPool adds what most objects have.
func inPool(object xoapi.Common, facts tfkit.Facts) tfkit.Facts {
	facts["id"], facts["name_label"], facts["pool_id"] = object.ID, object.Name, object.Pool
	return facts
}

func tagsUnlessGiven(given tfkit.Arguments, tags []string) attr.Value {
	if given["tags"] == nil || given["tags"].IsNull() {
		return textSet(tags)
	}
	return given["tags"]
}

// where is a filter on Xen Orchestra's fields. Values that are null or empty are left out.
type where map[string]attr.Value

// matching filters by the named arguments.
func matching(given tfkit.Arguments, names ...string) where {
	w, links := where{}, map[string]string{"pool_id": "$pool", "host_id": "$host", "host": "$container"}
	for _, name := range names {
		w[cmp.Or(links[name], name)] = given[name]
	}
	return w
}

func (w where) filter() (filter xoapi.Params, description string) {
	filter = xoapi.Params{}
	var terms []string
	for field, value := range w {
		switch value := value.(type) {
		case types.String:
			if value.ValueString() != "" {
				filter[field] = value.ValueString()
			}
		case types.Int64:
			filter[field] = value.ValueInt64()
		case types.Set:
			if len(value.Elements()) > 0 {
				filter[field] = texts(value)
			}
		}
		if _, used := filter[field]; used {
			terms = append(terms, strings.TrimPrefix(field, "$")+" "+value.String())
		}
	}
	slices.Sort(terms)
	return filter, strings.Join(terms, " and ")
}

func findAll[T xoapi.Object](ctx context.Context, api *xoapi.Client, w where) ([]T, error) {
	filter, _ := w.filter()
	return xoapi.Find[T](ctx, api, filter)
}

// findOne takes the arguments that can tell namesakes apart, for its error.
func findOne[T xoapi.Object](ctx context.Context, api *xoapi.Client, w where, narrowBy string) (T, error) {
	found, err := findAll[T](ctx, api, w)
	if _, description := w.filter(); err == nil {
		err = exactlyOne(len(found), (*new(T)).Type(), description, narrowBy)
	}
	return only(found), err
}

func exactlyOne(count int, kind, description, narrowBy string) error {
	switch {
	case count == 0:
		return fmt.Errorf("no %s has %s. Names are compared exactly, and a pool that is not connected lists nothing", kind, description)
	case count > 1 && narrowBy == "":
		return fmt.Errorf("%d of type %s have %s: rename all but one", count, kind, description)
	case count > 1:
		return fmt.Errorf("%d of type %s have %s: tell them apart with %s", count, kind, description, narrowBy)
	}
	return nil
}
