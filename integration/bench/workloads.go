package main

// A workload is measured on Sluice and on each of its peers.
type workload struct {
	name  string // for -workloads
	title string
	peers []contender
	long  bool // left out of the default run, which stays under five minutes
	// measure returns the same figures, in the same order, for every broker.
	measure func(*trial, broker) []figure
}

var workloads = []workload{
	{
		name: "amqp", title: "AMQP, 1 KiB", peers: []contender{quorum, classic},
		measure: load{protocol: "amqp", messages: 150_000}.throughput,
	},
	{
		name: "stomp", title: "STOMP, 1 KiB", peers: []contender{classic},
		measure: load{protocol: "stomp", messages: 100_000}.throughput,
	},
	{
		name: "native", title: "Native protocol, 1 KiB", peers: []contender{overAMQP, overSTOMP},
		measure: load{protocol: "native", messages: 400_000}.throughput,
	},
	{
		name: "single", title: "One unconfirmed message at a time, 1 producer", peers: []contender{classic},
		measure: load{protocol: "amqp", messages: 4000, flags: []string{"-window", "1"}}.throughput,
	},
	{
		name: "single-50", title: "One unconfirmed message at a time, 50 producers", peers: []contender{classic},
		measure: load{protocol: "amqp", messages: 600, producers: 50, flags: []string{"-window", "1"}}.throughput,
	},
	{
		name: "latency", title: "Latency at 5,000 a second", peers: []contender{classic},
		measure: load{protocol: "amqp", messages: 20_000, flags: []string{"-rate", "5000"}}.latency,
	},
	{
		name: "smtp", title: "SMTP fan-out, 1 KiB to 3 recipients", peers: []contender{smtplib},
		measure: smtpFanOut,
	},
	{
		name: "imap", title: "IMAP import, decoded to JSON", peers: []contender{imaplib},
		measure: mailbox{mails: 3000, emit: "json"}.throughput,
	},
	{
		name: "imap-raw", title: "IMAP import, not decoded", peers: []contender{imaplib}, long: true,
		measure: mailbox{mails: 5000, emit: "raw"}.throughput,
	},
	{
		name: "imap-poll", title: "Polling an unchanged box of 20,000 mails", long: true,
		measure: mailbox{mails: 20_000}.unchanged,
	},
	{
		name: "bridge", title: "From one RabbitMQ queue to another, 1 KiB", peers: []contender{shovel},
		measure: load{protocol: "amqp", messages: 60_000}.bridge,
	},
	{
		name: "steps", title: "One step on a queue, 1 KiB, one sender", long: true,
		measure: stepCosts,
	},
	{
		name: "idle", title: "No data and no clients", peers: []contender{classic},
		measure: idle,
	},
	{
		name: "backlog", title: "Backlog of 1,000,000", peers: []contender{quorum, classic}, long: true,
		measure: load{protocol: "amqp", messages: 1_000_000}.backlog,
	},
	{
		name: "manage", title: "Browse, export and move 1,000,000 of 1 KiB", long: true,
		measure: load{protocol: "amqp", messages: 1_000_000}.manage,
	},
}
