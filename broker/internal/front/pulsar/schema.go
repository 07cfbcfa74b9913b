package pulsar

import "github.com/varve-io/varve/internal/pb/pulsarpb"

// checkSchema accepts primitive types, which need no registry to be read rightly.
func checkSchema(schema *pulsarpb.Schema) error {
	if len(schema.GetDefinition()) > 0 {
		return unsupported("schemas other than primitive ones")
	}
	return nil
}

// onRegisterSchema is asked by Go's producers before they send, and by Java's retry and dead-letter producers.
func (c *conn) onRegisterSchema(request *pulsarpb.RegisterSchema, release func()) {
	defer release()
	reply := &pulsarpb.SchemaRegistered{Request: request.Request}
	// Java needs the field. Go would copy an empty one into its messages, and its consumers would fail to look it up.
	if c.java {
		reply.Version = []byte{}
	}
	if err := checkSchema(request.Schema); err != nil {
		reply.Code, reply.Reason = codeOf(err).Enum(), new(err.Error())
	}
	c.out.send(&pulsarpb.Command{Kind: pulsarpb.Kind_KIND_SCHEMA_REGISTERED.Enum(), SchemaRegistered: reply})
}

// onGetSchema uses the code that clients take for "it has none".
func (c *conn) onGetSchema(request *pulsarpb.Request, release func()) {
	defer release()
	c.out.send(&pulsarpb.Command{Kind: pulsarpb.Kind_KIND_GET_SCHEMA_REPLY.Enum(), GetSchemaReply: &pulsarpb.TypedFailure{
		Request: request.Request, Code: pulsarpb.Code_CODE_TOPIC_NOT_FOUND.Enum(), Reason: new("this server stores no schemas"),
	}})
}
