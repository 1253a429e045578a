package tfresource

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// mapPlaces tells a decoder where the maps are. They look like objects, but must keep their null elements.
type mapPlaces struct {
	isMap bool
	below map[string]mapPlaces
}

func (at mapPlaces) set(object Object, name string, value any) {
	if value == nil && at.isMap {
		value = NullElement
	}
	object.Set(name, value)
}

func (b *Block) mapPlaces() mapPlaces {
	b.protocol()
	return mapPlaces{below: b.maps}
}

// decode reads a value of the protocol. A null value gives a nil Object.
func (b *Block) decode(value *tfprotov6.DynamicValue) (Object, error) {
	if value == nil {
		return nil, nil
	}
	decoded, err := decodeValue(msgpack.NewDecoder(bytes.NewReader(value.MsgPack)), b.mapPlaces())
	object, _ := decoded.(Object)
	return object, err
}

func decodeValue(d *msgpack.Decoder, at mapPlaces) (any, error) {
	code, err := d.PeekCode()
	switch {
	case err != nil:
		return nil, err
	case code == msgpcode.Nil:
		return nil, d.Skip()
	case msgpcode.IsExt(code):
		return Unknown, d.Skip()
	case msgpcode.IsFixedMap(code) || code == msgpcode.Map16 || code == msgpcode.Map32:
		return decodeObject(d, at)
	case msgpcode.IsFixedArray(code) || code == msgpcode.Array16 || code == msgpcode.Array32:
		return decodeList(d, at)
	}
	leaf, err := d.DecodeInterfaceLoose()
	if number, ok := leaf.(float64); ok {
		return strconv.FormatFloat(number, 'f', -1, 64), err
	}
	return fmt.Sprint(leaf), err
}

func decodeObject(d *msgpack.Decoder, at mapPlaces) (any, error) {
	count, err := d.DecodeMapLen()
	object := Object{}
	for ; err == nil && count > 0; count-- {
		name, nameErr := d.DecodeString()
		value, valueErr := decodeValue(d, at.below[name])
		at.set(object, name, value)
		err = cmp.Or(nameErr, valueErr)
	}
	return object, err
}

func decodeList(d *msgpack.Decoder, at mapPlaces) (any, error) {
	count, err := d.DecodeArrayLen()
	list := List{}
	for ; err == nil && count > 0; count-- {
		var element any
		element, err = decodeValue(d, at)
		list = append(list, element)
	}
	return list, err
}

// decodeJSON reads stored state, whichever schema wrote it.
func (b *Block) decodeJSON(data []byte) (Object, error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var stored map[string]any
	if err := decoder.Decode(&stored); err != nil {
		return nil, err
	}
	return fromJSON(stored, b.mapPlaces()).(Object), nil
}

func fromJSON(value any, at mapPlaces) any {
	switch value := value.(type) {
	case nil:
		return nil
	case map[string]any:
		object := Object{}
		for name, attribute := range value {
			at.set(object, name, fromJSON(attribute, at.below[name]))
		}
		return object
	case []any:
		list := make(List, len(value))
		for i, element := range value {
			list[i] = fromJSON(element, at)
		}
		return list
	default:
		return fmt.Sprint(value)
	}
}

// encode writes an object in the shape of the block. Whatever has no place in
// that shape is written as null, and so are write-only attributes.
func (b *Block) encode(object Object) (*tfprotov6.DynamicValue, error) {
	var wire bytes.Buffer
	e := encoder{Encoder: msgpack.NewEncoder(&wire), wire: &wire}
	e.block(b, object)
	return &tfprotov6.DynamicValue{MsgPack: wire.Bytes()}, e.err
}

type encoder struct {
	*msgpack.Encoder
	wire *bytes.Buffer
	err  error
}

// unknownOnWire is extension 0 with one byte of content.
var unknownOnWire = []byte{msgpcode.FixExt1, 0, 0}

func (e *encoder) note(err error) { e.err = cmp.Or(e.err, err) }

func (e *encoder) block(b *Block, object Object) {
	if object == nil {
		e.note(e.EncodeNil())
		return
	}
	e.note(e.EncodeMapLen(len(b.Attributes) + len(b.Nested)))
	for _, a := range b.Attributes {
		e.note(e.EncodeString(a.Name))
		if a.Mode == WriteOnly {
			e.note(e.EncodeNil())
		} else {
			e.value(a.Type, object[a.Name])
		}
	}
	for _, n := range b.Nested {
		e.note(e.EncodeString(n.Name))
		switch blocks := object.Blocks(n.Name); {
		case object[n.Name] == Unknown:
			e.wire.Write(unknownOnWire)
		case n.Nesting == AsSingle:
			e.block(n.Block, object.Block(n.Name))
		default:
			e.note(e.EncodeArrayLen(len(blocks)))
			for _, block := range blocks {
				e.block(n.Block, block)
			}
		}
	}
}

func (e *encoder) value(kind tftypes.Type, value any) {
	switch value := value.(type) {
	case unknown:
		e.wire.Write(unknownOnWire)
	case string:
		e.note(e.primitive(kind, value))
	case List:
		e.list(kind, value)
	case Object:
		e.object(kind, value)
	default:
		e.note(e.EncodeNil())
	}
}

func (e *encoder) primitive(kind tftypes.Type, text string) error {
	switch {
	case kind.Is(tftypes.String):
		return e.EncodeString(text)
	case kind.Is(tftypes.Bool):
		if truth, err := strconv.ParseBool(text); err == nil {
			return e.EncodeBool(truth)
		}
	case kind.Is(tftypes.Number):
		if whole, err := strconv.ParseInt(text, 10, 64); err == nil {
			return e.EncodeInt(whole)
		}
		// As text, a fraction keeps every digit.
		if _, err := strconv.ParseFloat(text, 64); err == nil {
			return e.EncodeString(text)
		}
	}
	return e.EncodeNil()
}

func (e *encoder) list(kind tftypes.Type, list List) {
	var elementKind tftypes.Type
	switch kind := kind.(type) {
	case tftypes.List:
		elementKind = kind.ElementType
	case tftypes.Set:
		elementKind = kind.ElementType
	default:
		e.note(e.EncodeNil())
		return
	}
	e.note(e.EncodeArrayLen(len(list)))
	for _, element := range list {
		e.value(elementKind, element)
	}
}

func (e *encoder) object(kind tftypes.Type, object Object) {
	switch kind := kind.(type) {
	case tftypes.Object:
		e.note(e.EncodeMapLen(len(kind.AttributeTypes)))
		for name, attributeKind := range kind.AttributeTypes {
			e.note(e.EncodeString(name))
			e.value(attributeKind, object[name])
		}
	case tftypes.Map:
		e.note(e.EncodeMapLen(len(object)))
		for key, element := range object {
			e.note(e.EncodeString(key))
			e.value(kind.ElementType, element)
		}
	default:
		e.note(e.EncodeNil())
	}
}
