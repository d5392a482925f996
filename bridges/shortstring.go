package bridges

import (
	"cmp"
	"fmt"

	"github.com/sluicemq/sluice/core/message"
)

// MaxShortString is the most bytes that RabbitMQ's own protocol has for a name, whichever one a message comes by.
const MaxShortString = 255

// CheckShort refuses a text that would close a connection of AMQP 0-9-1.
func CheckShort(what, text string) error {
	if len(text) > MaxShortString {
		return fmt.Errorf("%s has %d bytes, and AMQP allows %d", what, len(text), MaxShortString)
	}
	return nil
}

// CheckShortName is CheckShort for a property's name.
func CheckShortName(name string) error {
	if len(name) <= MaxShortString {
		return nil
	}
	return CheckShort(fmt.Sprintf("the name of the property %.40q...", name), name)
}

// CheckShortStrings is CheckShort for m's headers and the names of its properties.
func CheckShortStrings(m *message.Message) error {
	for i := range m.Properties {
		if err := CheckShortName(m.Properties[i].Name); err != nil {
			return err
		}
	}
	return cmp.Or(
		CheckShort("the message id", m.ID), CheckShort("the correlation id", m.CorrelationID), CheckShort("the reply-to address", m.ReplyTo),
		CheckShort("the type", m.Type), CheckShort("the application id", m.AppID),
		CheckShort("the content type", m.ContentType), CheckShort("the content encoding", m.ContentEncoding))
}
