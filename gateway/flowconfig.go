package gateway

import (
	"crypto/sha256"
	"regexp"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/acquisition"
	"github.com/sluicemq/sluice/acquisition/inflow"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/distribution"
	"github.com/sluicemq/sluice/distribution/outflow"
	"github.com/sluicemq/sluice/gateway/config"
)

// flowSettings is one flow. Which keys it has depends on which of its ends is
// remote, and on that end's scheme.
type flowSettings struct {
	// One of these is set, unless the flow has faults.
	acquisition  *inflow.Options
	distribution *outflow.Options

	own         *Options // has the embedding program's connectors
	place       flowPlace
	steps       *stepList
	at, remote  config.Section
	choice      connectionChoice
	fingerprint [sha256.Size]byte
	resolved    string // what the aliases among its destinations stand for
}

type flowEnds struct {
	From  end `yaml:"from" setting:"required"`
	To    end `yaml:"to" setting:"required"`
	Steps end `yaml:"steps"`
}

// An end is left for flowSettings to decode.
type end struct{}

func (*end) UnmarshalSettings(config.Section) {}

// UnmarshalSettings implements config.Unmarshaler. The work is left for decode,
// which knows the program's own schemes.
func (f *flowSettings) UnmarshalSettings(s config.Section) { f.at = s }

func (f *flowSettings) decode(own *Options) {
	s := f.at
	f.own = own
	if s.Key("steps").Present() {
		f.steps = &stepList{at: s.Key("steps")}
	}
	from, to := s.Key("from"), s.Key("to")
	if !from.Present() || !to.Present() {
		s.Decode(new(flowEnds), &f.place, new(inflow.Settings), new(outflow.Settings))
		return
	}
	f.fingerprint = s.Fingerprint(func() {
		froms, tos := withConnections(from), withConnections(to)
		if len(froms) == 0 || len(tos) == 0 {
			return
		}
		source, fromOK := f.schemeOf(froms[0])
		sink, toOK := f.schemeOf(tos[0])
		switch {
		case !fromOK || !toOK:
		case source != "" && sink != "":
			s.Faultf("from and to are both remote; make two flows with a queue between them")
		case len(froms) > 1 || from.Key("choose_by").Present():
			from.Faultf("only to can choose among connections; make a flow from each")
		case source != "":
			f.decodeAcquisition(slices.Concat(own.Sources, sources()), source, froms[0], to)
		case sink != "":
			f.decodeDistribution(slices.Concat(own.Sinks, sinks()), sink, from, tos)
		default:
			s.Faultf("from and to are both destinations; one must be a URL, such as file:inbox or smtp://mail.example.org")
		}
	})
}

var schemePrefix = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+.-]*):`)

// schemeOf returns the scheme of a remote end, or nothing for a destination.
func (f *flowSettings) schemeOf(s config.Section) (scheme string, ok bool) {
	urls := s.Items()
	if s.IsMapping() {
		if urls = slices.Concat(s.Key("url").Items(), s.Key("urls").Items()); len(urls) == 0 {
			s.Faultf(`the key "url" is required; a destination is written by itself, as /queue/NAME`)
			return "", false
		}
	} else if _, ok := s.Text(); !ok {
		return "", false
	}
	for _, each := range urls {
		scheme, _, found := strings.Cut(each.Written(), ":")
		if local, _ := f.own.traitsOf(scheme); local && found && each.Sealed() {
			each.Faultf("only the configuration file may name a local path")
			return "", false
		}
	}
	text, ok := urls[0].Text()
	if match := schemePrefix.FindStringSubmatch(text); match != nil {
		return strings.ToLower(match[1]), ok
	}
	if ok && s.IsMapping() {
		urls[0].Faultf("has no scheme, such as file: or https:")
	}
	return "", ok && !s.IsMapping()
}

func (f *flowSettings) decodeAcquisition(table []acquisition.Scheme, scheme string, from, to config.Section) {
	options := &inflow.Options{Dir: from.Dir()}
	var known, toOK bool
	ok := f.at.Decode(new(flowEnds), &f.place, &options.Settings)
	options.To, toOK = destinationAt(to)
	options.Scheme, known = findScheme(from, scheme, table, func(s acquisition.Scheme) []string { return s.Names })
	options.Scheme.Local, options.Scheme.Secret = f.own.traitsOf(scheme)
	if known {
		options.From = options.Scheme.New()
		if f.remoteAt(from).Decode(options.From, &f.choice) && ok && toOK {
			f.acquisition = options
		}
	}
}

func (f *flowSettings) decodeDistribution(table []distribution.Scheme, scheme string, from config.Section, tos []config.Section) {
	to := tos[0]
	options := &outflow.Options{Dir: to.Dir()}
	var known, fromOK bool
	ok := f.at.Decode(new(flowEnds), &f.place, &options.Settings)
	options.From, fromOK = destinationAt(from)
	options.Scheme, known = findScheme(to, scheme, table, func(s distribution.Scheme) []string { return s.Names })
	options.Scheme.Local, options.Scheme.Secret = f.own.traitsOf(scheme)
	if known && f.decodeChoices(options, tos) && ok && fromOK {
		f.distribution = options
	}
}

func (f *flowSettings) remoteAt(s config.Section) config.Section {
	if f.remote = s; !s.IsMapping() {
		return s.Under("url")
	}
	return s
}

func destinationAt(s config.Section) (message.Destination, bool) {
	text, _ := s.Text()
	d, err := message.ParseDestination(text)
	s.Report(err)
	s.RefuseTemplate(text)
	return d, err == nil
}

func findScheme[S any](at config.Section, name string, table []S, namesOf func(S) []string) (scheme S, ok bool) {
	var all []string
	for _, s := range table {
		if slices.Contains(namesOf(s), name) {
			return s, true
		}
		all = append(all, namesOf(s)...)
	}
	slices.Sort(all)
	if at.Key("url").Present() {
		at = at.Key("url")
	}
	at.Faultf("this end of a flow cannot have the scheme %s:; it can have %s:", name, strings.Join(all, ": "))
	return scheme, false
}

// complete tells the flow what its own section could not, and checks it as a whole.
func (f *flowSettings) complete(vhost, name string, limits limitSettings) {
	if name == "" || len(name) > maxFlowName {
		f.at.Faultf("a flow's name has 1 to %d bytes", maxFlowName)
	}
	if o := f.acquisition; o != nil {
		o.Name, o.VHost, o.MaxSize = name, vhost, limits.MaxMessageSize
		f.at.Report(inflow.Check(*o))
	}
	if o := f.distribution; o != nil {
		o.Name, o.VHost = name, vhost
		f.at.Report(outflow.Check(*o))
	}
}

const maxFlowName = 200
