# Drives the hub with the Ruby stomp gem. Usage: gem.rb HOST PORT
require "stomp"

def same(want, got)
  raise "got #{got.inspect}, want #{want.inspect}" unless want == got
end

def connect(version)
  headers = version == "1.0" ? {} : { "accept-version" => version, "host" => ARGV[0] }
  Stomp::Connection.new(
    hosts: [{ login: "guest", passcode: "guest", host: ARGV[0], port: ARGV[1].to_i }],
    reliable: false, connect_headers: headers, parse_timeout: 60
  )
end

sender = connect("1.2")
%w[1.0 1.1 1.2].each do |version|
  queue = "/queue/ruby-#{version}"
  sender.publish(queue, "a\0b", "empty" => "", "time" => "09:00", "receipt" => "r")
  same "RECEIPT", sender.receive.command

  conn = connect(version)
  same version, conn.protocol
  conn.subscribe(queue, "id" => "s", "ack" => "client-individual")
  frame = conn.receive
  same ["a\0b", "09:00"], [frame.body, frame.headers["time"]]
  same version != "1.0", frame.headers.key?("empty")
  conn.ack(frame.headers["message-id"], "subscription" => "s", "receipt" => "r")
  same "RECEIPT", conn.receive.command
  conn.disconnect("receipt" => "bye")
  same "bye", conn.disconnect_receipt.headers["receipt-id"]
end
sender.disconnect
