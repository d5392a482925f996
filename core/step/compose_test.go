package step_test

import (
	"strings"
	"testing"

	"github.com/sluicemq/sluice/core/step/filter"
	"github.com/sluicemq/sluice/core/step/link"
	"github.com/sluicemq/sluice/core/step/route"
)

func TestALinkSendsACopyToEachDestination(t *testing.T) {
	open(t, link.Kind, "/topic/a", nil).sends(text(""), "/topic/a")
	open(t, link.Kind, "[a, /topic/b, /queue/a]", nil).sends(text(""), "/queue/a", "/topic/b")
	open(t, link.Kind, "{to: a, keep: true}", nil).sends(text(""), "/queue/in", "/queue/a")
	wantFault(t, link.Kind, "[]", nil, "at least one destination")
}

func TestAFilterDropsOrRejects(t *testing.T) {
	s := open(t, filter.Kind, "n > 2", nil)
	s.makes(text("a", "n", "3"), "a")
	s.makes(text("a", "n", "2"))
	s.makes(text("a"))
	s = open(t, filter.Kind, "{jq: .paid, otherwise: reject, reason: pay first}", nil)
	s.makes(text(`{"paid": {}}`), `{"paid": {}}`)
	s.rejects(text(`{"paid": false}`), "pay first")
	s.rejects(text(`{}`), "pay first")
	s.rejects(text(`paid`), "not JSON")
	wantFault(t, filter.Kind, "{otherwise: drop}", nil, "give where, jq or both")
}

func TestARouteFollowsItsRules(t *testing.T) {
	const rules = `[{where: "vip = 'y'", to: [a, b]}, {jq: ".n > 1", to: [b, c]}]`
	first := open(t, route.Kind, rules, nil)
	first.sends(text(`{"n": 2}`, "vip", "y"), "/queue/a", "/queue/b")
	first.sends(text(`{"n": 2}`), "/queue/b", "/queue/c")
	first.sends(text(`{"n": 1}`), "/queue/in")
	all := open(t, route.Kind, "{all: true, otherwise: z, rules: "+rules+"}", nil)
	all.sends(text(`{"n": 2}`, "vip", "y"), "/queue/a", "/queue/b", "/queue/c")
	all.sends(text(`{"n": 1}`), "/queue/z")
	open(t, route.Kind, `[{where: "XPATH '/a[@n > 1]'", to: a}]`, nil).sends(text(`<a n="2"/>`), "/queue/a")
	wantFault(t, route.Kind, "\n- {where: a = 1, to: a}\n- {to: b}", nil, ":3: route.rules: give where")
}

func TestAConditionThatCannotBeDecidedFailsTheStep(t *testing.T) {
	const secret = "XPATH '/report[@secret]'"
	filtering := open(t, filter.Kind, `"`+secret+`"`, nil)
	routing := open(t, route.Kind, `{otherwise: rest, rules: [{where: "`+secret+`", to: restricted}]}`, nil)
	for _, body := range []string{
		`<report secret="1">` + strings.Repeat("x", 2<<20) + "</report>",
		`<!DOCTYPE report [<!ENTITY firm "Acme">]><report secret="1">&firm;</report>`,
	} {
		filtering.makes(text(body), body)
		routing.sends(text(body), "/queue/restricted")
	}
	for _, s := range []subject{filtering, routing} {
		s.fails(text(`<report secret="1">&nbsp;</report>`), "cannot be decided: line 1 of the body has a stray &, or an entity")
		s.fails(text(`<report secret="1">`+strings.Repeat("x", 16<<20)+"</report>"), "no more than 16 MiB")
	}
	filtering.makes(text("no XML"))
	routing.sends(text("no XML"), "/queue/rest")

	both := open(t, filter.Kind, `{where: "JMS_SLUICE_Body LIKE '%paid%'", jq: .paid}`, nil)
	padding := strings.Repeat(" ", 16<<20)
	both.makes(text(`{"paid": false}` + padding))
	both.fails(text(`{"paid": true}`+padding), "cannot be decided")
}
