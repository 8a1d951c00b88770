package api

import (
	"encoding/json"
	"reflect"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"ringside/spec"
)

// OpenAPI is the API's description, as /api/v1/openapi.json serves it.
func OpenAPI() ([]byte, error) { return json.MarshalIndent(newEdge(nil).huma.OpenAPI(), "", "  ") }

func init() { huma.DefaultArrayNullable = false }

func openAPIConfig() huma.Config {
	config := huma.DefaultConfig("Ringside", "1")
	config.Info.Description = "Gang-schedules training and benchmark runs on a GPU cluster, and streams their results."
	// Turn off the routes that huma would add, and its links to them.
	config.OpenAPIPath = ""
	config.DocsPath = ""
	config.SchemasPath = ""
	config.CreateHooks = nil
	config.Components.SecuritySchemes = map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}}
	for from, to := range map[reflect.Type]reflect.Type{
		reflect.TypeFor[spec.Problem]():  reflect.TypeFor[problem](),
		reflect.TypeFor[spec.Float]():    reflect.TypeFor[floatSchema](),
		reflect.TypeFor[spec.Point]():    reflect.TypeFor[pointSchema](),
		reflect.TypeFor[spec.Memory]():   reflect.TypeFor[sizeSchema](),
		reflect.TypeFor[spec.Size]():     reflect.TypeFor[sizeSchema](),
		reflect.TypeFor[spec.Command]():  reflect.TypeFor[commandSchema](),
		reflect.TypeFor[spec.Config]():   reflect.TypeFor[configSchema](),
		reflect.TypeFor[spec.Duration](): reflect.TypeFor[string](),
	} {
		config.Components.Schemas.RegisterTypeAlias(from, to)
	}
	return config
}

// These describe the types of package spec that write their own JSON.
type (
	floatSchema   struct{}
	pointSchema   struct{}
	sizeSchema    struct{}
	commandSchema struct{}
	configSchema  struct{}
)

func (floatSchema) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{OneOf: []*huma.Schema{{Type: "number"}, {Type: "string", Enum: []any{"NaN", "+Inf", "-Inf"}}}}
}

func (pointSchema) Schema(r huma.Registry) *huma.Schema {
	return &huma.Schema{Type: "array", Items: floatSchema{}.Schema(r), MinItems: new(2), MaxItems: new(2), Description: "[step, value]"}
}

func (sizeSchema) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{OneOf: []*huma.Schema{{Type: "integer"}, {Type: "string"}}}
}

func (commandSchema) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{OneOf: []*huma.Schema{{Type: "array", Items: &huma.Schema{Type: "string"}}, {Type: "string"}}}
}

func (configSchema) Schema(r huma.Registry) *huma.Schema {
	return &huma.Schema{OneOf: []*huma.Schema{r.Schema(reflect.TypeFor[spec.ModelConfig](), true, ""), {Type: "string"}}}
}

// finishOpenAPI says what huma cannot see: that a pointer to an object is null
// when it is not set.
func finishOpenAPI(doc *huma.OpenAPI) {
	schemas := doc.Components.Schemas
	for name, schema := range schemas.Map() {
		t := schemas.TypeFromRef("#/components/schemas/" + name)
		for t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
		for _, field := range reflect.VisibleFields(t) {
			key, options, _ := strings.Cut(field.Tag.Get("json"), ",")
			property := schema.Properties[key]
			isReference := property != nil && property.Type == ""
			isNullable := field.Type.Kind() == reflect.Pointer && options == ""
			if !isReference || !isNullable {
				continue
			}
			description := property.Description
			property.Description = ""
			schema.Properties[key] = &huma.Schema{OneOf: []*huma.Schema{property, {Type: "null"}}, Description: description}
		}
	}
}

// schemaOf registers T, and refers to it.
func schemaOf[T any](e *edge) *huma.Schema {
	return e.huma.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[T](), true, "")
}

func content(schema *huma.Schema, mediaTypes ...string) map[string]*huma.MediaType {
	described := map[string]*huma.MediaType{}
	for _, mediaType := range mediaTypes {
		described[mediaType] = &huma.MediaType{Schema: schema}
	}
	return described
}

const bytesType = "application/octet-stream"

func bytesContent() map[string]*huma.MediaType {
	return content(&huma.Schema{Type: "string", Format: "binary"}, bytesType)
}
