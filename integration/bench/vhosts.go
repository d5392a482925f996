package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/sluicemq/sluice/integration/hubtest"
)

// virtualHosts fills many virtual hosts, drains them, and sees what memory comes back.
func virtualHosts(t *trial, b broker, size int) []figure {
	names := make([]string, size)
	for i := range names {
		names[i] = fmt.Sprint("v", i)
	}
	addVirtualHosts(t, b, names)
	empty := b.anonymous(t)
	onEach := func(mode string) {
		for _, name := range names {
			exactly(5<<10, "-vhost", name, "-limit", bound.String()).run(t, b, "-mode", mode)
		}
	}
	peak := peakDuring(t, b.anonymous, func() {
		onEach("fill")
		chill(t, b)
		onEach("drain")
	})
	time.Sleep(time.Duration(float64(30*time.Second) * min(*scale, 1)))
	return []figure{less("anonymous memory when empty, MiB", empty), less(anonymousFigure, peak), less("anonymous memory 30 s after the drain, MiB", b.anonymous(t))}
}

func addVirtualHosts(t *trial, b broker, names []string) {
	rabbit, isRabbit := b.server.(*hubtest.Peer)
	if !isRabbit {
		b.reconfigure(t, "vhosts: {"+strings.Join(names, ": {}, ")+": {}}")
		return
	}
	// One call, since rabbitmqctl takes a second to start.
	rabbit.Tool("rabbitmqctl", "eval", fmt.Sprintf(`[begin
		rabbit_vhost:add(V, <<"guest">>),
		rabbit_auth_backend_internal:set_permissions(<<"guest">>, V, <<".*">>, <<".*">>, <<".*">>, <<"guest">>)
	end || V <- [<<"%s">>]].`, strings.Join(names, `">>, <<"`)))
}
