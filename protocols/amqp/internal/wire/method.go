package wire

import "fmt"

// Method is a class id and a method id, as they stand at the start of a method frame.
type Method uint32

// The methods of AMQP 0-9-1 and of RabbitMQ's extensions.
const (
	ConnectionStart          Method = 10<<16 | 10
	ConnectionStartOk        Method = 10<<16 | 11
	ConnectionSecure         Method = 10<<16 | 20
	ConnectionSecureOk       Method = 10<<16 | 21
	ConnectionTune           Method = 10<<16 | 30
	ConnectionTuneOk         Method = 10<<16 | 31
	ConnectionOpen           Method = 10<<16 | 40
	ConnectionOpenOk         Method = 10<<16 | 41
	ConnectionClose          Method = 10<<16 | 50
	ConnectionCloseOk        Method = 10<<16 | 51
	ConnectionBlocked        Method = 10<<16 | 60
	ConnectionUnblocked      Method = 10<<16 | 61
	ConnectionUpdateSecret   Method = 10<<16 | 70
	ConnectionUpdateSecretOk Method = 10<<16 | 71

	ChannelOpen    Method = 20<<16 | 10
	ChannelOpenOk  Method = 20<<16 | 11
	ChannelFlow    Method = 20<<16 | 20
	ChannelFlowOk  Method = 20<<16 | 21
	ChannelClose   Method = 20<<16 | 40
	ChannelCloseOk Method = 20<<16 | 41

	AccessRequest   Method = 30<<16 | 10
	AccessRequestOk Method = 30<<16 | 11

	ExchangeDeclare   Method = 40<<16 | 10
	ExchangeDeclareOk Method = 40<<16 | 11
	ExchangeDelete    Method = 40<<16 | 20
	ExchangeDeleteOk  Method = 40<<16 | 21
	ExchangeBind      Method = 40<<16 | 30
	ExchangeBindOk    Method = 40<<16 | 31
	ExchangeUnbind    Method = 40<<16 | 40
	ExchangeUnbindOk  Method = 40<<16 | 51

	QueueDeclare   Method = 50<<16 | 10
	QueueDeclareOk Method = 50<<16 | 11
	QueueBind      Method = 50<<16 | 20
	QueueBindOk    Method = 50<<16 | 21
	QueuePurge     Method = 50<<16 | 30
	QueuePurgeOk   Method = 50<<16 | 31
	QueueDelete    Method = 50<<16 | 40
	QueueDeleteOk  Method = 50<<16 | 41
	QueueUnbind    Method = 50<<16 | 50
	QueueUnbindOk  Method = 50<<16 | 51

	BasicQos          Method = 60<<16 | 10
	BasicQosOk        Method = 60<<16 | 11
	BasicConsume      Method = 60<<16 | 20
	BasicConsumeOk    Method = 60<<16 | 21
	BasicCancel       Method = 60<<16 | 30
	BasicCancelOk     Method = 60<<16 | 31
	BasicPublish      Method = 60<<16 | 40
	BasicReturn       Method = 60<<16 | 50
	BasicDeliver      Method = 60<<16 | 60
	BasicGet          Method = 60<<16 | 70
	BasicGetOk        Method = 60<<16 | 71
	BasicGetEmpty     Method = 60<<16 | 72
	BasicAck          Method = 60<<16 | 80
	BasicReject       Method = 60<<16 | 90
	BasicRecoverAsync Method = 60<<16 | 100
	BasicRecover      Method = 60<<16 | 110
	BasicRecoverOk    Method = 60<<16 | 111
	BasicNack         Method = 60<<16 | 120

	ConfirmSelect   Method = 85<<16 | 10
	ConfirmSelectOk Method = 85<<16 | 11

	TxSelect     Method = 90<<16 | 10
	TxSelectOk   Method = 90<<16 | 11
	TxCommit     Method = 90<<16 | 20
	TxCommitOk   Method = 90<<16 | 21
	TxRollback   Method = 90<<16 | 30
	TxRollbackOk Method = 90<<16 | 31
)

var methodNames = map[Method]string{
	ConnectionStart:          "connection.start",
	ConnectionStartOk:        "connection.start-ok",
	ConnectionSecure:         "connection.secure",
	ConnectionSecureOk:       "connection.secure-ok",
	ConnectionTune:           "connection.tune",
	ConnectionTuneOk:         "connection.tune-ok",
	ConnectionOpen:           "connection.open",
	ConnectionOpenOk:         "connection.open-ok",
	ConnectionClose:          "connection.close",
	ConnectionCloseOk:        "connection.close-ok",
	ConnectionBlocked:        "connection.blocked",
	ConnectionUnblocked:      "connection.unblocked",
	ConnectionUpdateSecret:   "connection.update-secret",
	ConnectionUpdateSecretOk: "connection.update-secret-ok",
	ChannelOpen:              "channel.open",
	ChannelOpenOk:            "channel.open-ok",
	ChannelFlow:              "channel.flow",
	ChannelFlowOk:            "channel.flow-ok",
	ChannelClose:             "channel.close",
	ChannelCloseOk:           "channel.close-ok",
	AccessRequest:            "access.request",
	AccessRequestOk:          "access.request-ok",
	ExchangeDeclare:          "exchange.declare",
	ExchangeDeclareOk:        "exchange.declare-ok",
	ExchangeDelete:           "exchange.delete",
	ExchangeDeleteOk:         "exchange.delete-ok",
	ExchangeBind:             "exchange.bind",
	ExchangeBindOk:           "exchange.bind-ok",
	ExchangeUnbind:           "exchange.unbind",
	ExchangeUnbindOk:         "exchange.unbind-ok",
	QueueDeclare:             "queue.declare",
	QueueDeclareOk:           "queue.declare-ok",
	QueueBind:                "queue.bind",
	QueueBindOk:              "queue.bind-ok",
	QueuePurge:               "queue.purge",
	QueuePurgeOk:             "queue.purge-ok",
	QueueDelete:              "queue.delete",
	QueueDeleteOk:            "queue.delete-ok",
	QueueUnbind:              "queue.unbind",
	QueueUnbindOk:            "queue.unbind-ok",
	BasicQos:                 "basic.qos",
	BasicQosOk:               "basic.qos-ok",
	BasicConsume:             "basic.consume",
	BasicConsumeOk:           "basic.consume-ok",
	BasicCancel:              "basic.cancel",
	BasicCancelOk:            "basic.cancel-ok",
	BasicPublish:             "basic.publish",
	BasicReturn:              "basic.return",
	BasicDeliver:             "basic.deliver",
	BasicGet:                 "basic.get",
	BasicGetOk:               "basic.get-ok",
	BasicGetEmpty:            "basic.get-empty",
	BasicAck:                 "basic.ack",
	BasicReject:              "basic.reject",
	BasicRecoverAsync:        "basic.recover-async",
	BasicRecover:             "basic.recover",
	BasicRecoverOk:           "basic.recover-ok",
	BasicNack:                "basic.nack",
	ConfirmSelect:            "confirm.select",
	ConfirmSelectOk:          "confirm.select-ok",
	TxSelect:                 "tx.select",
	TxSelectOk:               "tx.select-ok",
	TxCommit:                 "tx.commit",
	TxCommitOk:               "tx.commit-ok",
	TxRollback:               "tx.rollback",
	TxRollbackOk:             "tx.rollback-ok",
}

// Known reports whether the protocol has such a method.
func (m Method) Known() bool { return methodNames[m] != "" }

// OfConnection reports whether the method belongs on channel 0.
func (m Method) OfConnection() bool { return m>>16 == ConnectionStart>>16 }

func (m Method) String() string {
	if m.Known() {
		return methodNames[m]
	}
	return fmt.Sprintf("method %d of class %d", uint16(m), uint16(m>>16))
}

// OkMethod returns the "-ok" method that answers m.
func (m Method) OkMethod() Method {
	if m == ExchangeUnbind {
		return ExchangeUnbindOk
	}
	return m + 1
}
