# Drives the hub with Net::Stomp. Usage: net_stomp.pl HOST PORT
use strict;
use warnings;
use Net::Stomp;
use Test::More;

my $stomp = Net::Stomp->new({hostname => $ARGV[0], port => $ARGV[1], timeout => 60});
is $stomp->connect({login => 'guest', passcode => 'guest'})->command, 'CONNECTED', 'login';

ok $stomp->send_with_receipt({destination => '/queue/perl', body => 'first', url => 'http://example.org/a\b'}), 'receipt';
ok $stomp->send_transactional({destination => '/queue/perl', body => "a\0b", bytes_message => 1}), 'transaction';

$stomp->subscribe({destination => '/queue/perl', ack => 'client', 'activemq.prefetchSize' => 1});
my $frame = $stomp->receive_frame;
is $frame->body, 'first', 'body';
is $frame->headers->{url}, 'http://example.org/a\b', 'nothing is escaped';
$stomp->nack({frame => $frame});

$frame = $stomp->receive_frame;
is $frame->headers->{redelivered}, 'true', 'second delivery';
$stomp->ack({frame => $frame});

$frame = $stomp->receive_frame;
is $frame->body, "a\0b", 'binary body';
$stomp->ack({frame => $frame});
$stomp->unsubscribe({destination => '/queue/perl'});

$stomp->subscribe({destination => '/queue/perl', browser => 'true'});
is $stomp->receive_frame->headers->{browser}, 'end', 'nothing is left';
$stomp->disconnect;
done_testing;
