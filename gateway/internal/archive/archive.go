// Package archive reads and writes files of messages: JSON Lines, and the XML of
// WebLogic's export. Both keep every header, typed property and body. It knows no
// queue and no HTTP. It is not API.
package archive

import "github.com/sluicemq/sluice/core/message"

var kindNames = [...]string{
	message.KindNull: "null", message.KindBool: "bool",
	message.KindInt8: "int8", message.KindUint8: "uint8", message.KindInt16: "int16", message.KindUint16: "uint16",
	message.KindInt32: "int32", message.KindUint32: "uint32", message.KindInt64: "int64",
	message.KindFloat32: "float32", message.KindFloat64: "float64", message.KindDecimal: "decimal", message.KindTime: "time",
	message.KindString: "string", message.KindText: "text", message.KindBytes: "bytes", message.KindArray: "array", message.KindTable: "table",
}

// KindName is what a file calls a property's type.
func KindName(kind message.Kind) string { return kindNames[kind] }
