package rabbitapi

import (
	"encoding/base64"
	"encoding/binary"
	"net/url"
	"strings"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/gateway/rabbitapi/internal/termhash"
)

// propertiesKey tells apart the bindings between two ends. It is the very one that
// RabbitMQ gives, since tools such as Terraform have it in their stored state.
func propertiesKey(routingKey string, arguments message.Properties) string {
	escaped := strings.ReplaceAll(url.QueryEscape(routingKey), "~", "%7E")
	switch {
	case len(arguments) > 0:
		return escaped + "~" + hashOfArguments(arguments)
	case escaped == "":
		return "~"
	}
	return escaped
}

func hashOfArguments(arguments message.Properties) string {
	return base64.RawURLEncoding.EncodeToString(binary.BigEndian.AppendUint32(nil, termhash.OfTable(sortedFields(arguments))))
}

// isPropertiesKey also takes a routing key that is escaped less, as a script may write it.
func isPropertiesKey(given, routingKey string, arguments message.Properties) bool {
	escaped, hash, _ := strings.Cut(given, "~")
	if key, err := url.QueryUnescape(escaped); err != nil || key != routingKey {
		return false
	}
	if len(arguments) == 0 {
		return hash == ""
	}
	return hash == hashOfArguments(arguments)
}
