package http

import (
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/sluicemq/sluice/distribution"
)

func TestAConflictThatOutlastsAnyRequestIsForGood(t *testing.T) {
	w := &writer{sink: new(sink)}
	w.lastUnanswered.Store(new(time.Now().Add(-maxRequestDuration)))
	isFinal := func(code int) bool {
		refusal, _ := errors.AsType[*distribution.Refusal](w.classify(&reply{code: code}, &distribution.Delivery{Repeat: true}))
		return refusal.Final
	}
	if !isFinal(http.StatusConflict) {
		t.Error("it is put off, though no request can still be under way")
	}
	if isFinal(http.StatusGatewayTimeout) || isFinal(http.StatusConflict) {
		t.Error("after a gateway's time-out it is not put off")
	}
}
