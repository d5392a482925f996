package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/sluicemq/sluice/integration/hubtest"
)

var managedClassic = contender{name: classic.name, queueType: "classic", start: func(t *trial) server { return hubtest.RabbitMQWithManagement(t) }}

// manyQueues times the reads of RabbitMQ's management API, each on a connection that is open already.
func manyQueues(t *trial, b broker) []figure {
	const lists, lookUps = 5, 500
	names := make([]string, scaled(10_000))
	for i := range names {
		names[i] = fmt.Sprint("q", i)
	}
	declare(t, b, names)
	// RabbitMQ lists a new queue without its counts at first.
	hubtest.Eventually(t, "every queue to have its counts", func() bool {
		return bytes.Count(b.readManagement(t, "queues"), []byte(`"messages_ready":0`)) == len(names)
	})
	var list, page, one []byte
	figures := []figure{
		milliseconds("all queues", medianTime(lists, func(int) { list = b.readManagement(t, "queues") })),
		milliseconds("a page of 100", medianTime(lists, func(int) { page = b.readManagement(t, "queues?page=1") })),
		milliseconds("one queue", medianTime(lookUps, func(i int) { one = b.readManagement(t, "queues/%2F/"+names[i*len(names)/lookUps]) })),
	}
	if count := bytes.Count(list, []byte(`"vhost":"/"`)); count != len(names) || !json.Valid(list) || !json.Valid(page) || !json.Valid(one) {
		t.Fatalf("%d of %d queues are listed, or an answer is not JSON", count, len(names))
	}
	return figures
}

func (b broker) readManagement(t *trial, path string) []byte {
	request, err := http.NewRequest(http.MethodGet, "http://"+b.Addr("http")+"/api/"+path, nil)
	t.check(err)
	request.SetBasicAuth("guest", "guest")
	// Otherwise RabbitMQ would spend time on compressing, and the hub would not.
	request.Header.Set("Accept-Encoding", "identity")
	response, err := (&http.Client{Timeout: hubtest.Patience}).Do(request)
	t.check(err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	t.check(err)
	if response.StatusCode != http.StatusOK {
		t.Fatalf("GET /api/%s: %s: %.200s", path, response.Status, body)
	}
	return body
}

func medianTime(runs int, work func(run int)) time.Duration {
	times := make([]time.Duration, runs)
	for i := range times {
		start := time.Now()
		work(i)
		times[i] = time.Since(start)
	}
	slices.Sort(times)
	return times[runs/2]
}
