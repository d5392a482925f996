package compatibility

import (
	"encoding/json"
	"slices"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/internal/api"
)

// The records are bounded by size alone, so that no date empties them.
var recordThings = []thing{
	{"audit-trail", func(s session) {
		s.api("PUT", "/queues/claims", "{}")
		s.api("POST", "/records/audit/start?destination=claims&max_bytes=1MiB", "")
		s.send("claims", client.Text("old claim"))
		s.drain("claims", "old claim")
	}, func(s session) {
		s.send("claims", client.Text("new claim"))
		s.api("GET", "/records/audit/messages?destination=claims&sender=admin", "", `"body":"old claim"`, `"body":"new claim"`)
		s.drain("claims", "new claim")
	}},
	{"retained-topic", func(s session) {
		s.api("PUT", "/topics/prices", `{"retain": {"max_bytes": "1MiB"}}`)
		s.send("/topic/prices", client.Text("1.10"), client.Text("1.20"))
	}, func(s session) {
		s.send("/topic/prices", client.Text("1.30"))
		prices, err := s.client.Subscribe(s.ctx(), "/topic/prices", &client.SubscribeOptions{Offset: "first", AutoAck: true})
		s.must(err)
		defer prices.Close()
		var position uint64
		for _, want := range []string{"1.10", "1.20", "1.30"} {
			d, err := prices.Next(s.ctx())
			s.must(err)
			if string(d.Body) != want || d.Position <= position {
				s.Fatalf("got %q at %d, want %q after %d", d.Body, d.Position, want, position)
			}
			position = d.Position
		}
	}},
	{"journey", func(s session) {
		s.api("PUT", "/queues/parcels", `{"track": {"max_bytes": "1MiB"}}`)
		s.send("parcels", &client.Message{ID: "parcel-7", Body: []byte("parcel")})
		s.must(s.get("parcels").Requeue())
	}, func(s session) {
		s.drain("parcels", "parcel")
		s.must(s.client.Flush(s.ctx()))
		var journeys []api.Journey
		s.must(json.Unmarshal([]byte(s.api("GET", "/journeys?id=parcel-7", "")), &journeys))
		var got []string
		for _, journey := range journeys {
			for _, stage := range journey.Stages {
				got = append(got, stage.Event)
			}
		}
		want := []string{"accepted", "queued", "delivered", "returned", "delivered", "acknowledged"}
		if len(journeys) != 1 || !slices.Equal(got, want) {
			s.Errorf("%d journeys have %q, want one with %q", len(journeys), got, want)
		}
	}},
}
