package gateway

import (
	"errors"
	"iter"
	"maps"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/sluicemq/sluice/acquisition"
	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/seal"
	"github.com/sluicemq/sluice/core/step"
	"github.com/sluicemq/sluice/distribution"
	"github.com/sluicemq/sluice/gateway/cluster"
	"github.com/sluicemq/sluice/gateway/config"
	"github.com/sluicemq/sluice/gateway/internal/protocols"
	"github.com/sluicemq/sluice/gateway/internal/store"
)

// Options are what a caller can say beside the file.
type Options struct {
	// Data is the data folder, in place of the file's.
	Data string
	// Host is the address of the listeners to which the file gives none. The
	// default is loopback.
	Host string
	// User and Password name an administrator.
	User, Password string
	// CheckOnly is for a configuration that will not be served. If the file has User too, that is
	// then a warning and no fault: the name may be set for logging in to a running hub.
	CheckOnly bool
	// NoListeners leaves off each listener that the file does not name.
	NoListeners bool
	// Sources and Sinks are the program's own URL schemes for flows. One that has
	// the name of a built-in scheme takes its place.
	Sources []acquisition.Scheme
	Sinks   []distribution.Scheme
	// Steps are kinds of step beside, or in place of, the built-in ones.
	Steps []step.Kind
}

// A Config is a configuration that has been read and found free of faults.
type Config struct {
	options   Options
	settings  settings
	listeners []plannedListener
	keys      map[string]*seal.Key
	aliases   map[aliasKey]message.Destination
	warnings  []string

	// file is what was read, from path unless that is empty. root is what was decoded:
	// the file, with what has been made through the API.
	file, root config.Section
	path       string
	made       fragments
}

// settings is the top level of the file.
type settings struct {
	Data   string           `yaml:"data" setting:"path" default:"data" doc:"The data folder. A change needs a restart."`
	Listen protocols.Listen `yaml:"listen" see:"listen" doc:"Where clients connect."`
	Limits limitSettings    `yaml:"limits" see:"limits" doc:"Bounds on the whole hub."`
	Log    logSettings      `yaml:"log" doc:"The log, which goes to standard error."`

	Cluster *cluster.Settings `yaml:"cluster" see:"cluster" doc:"Makes this hub one node of a cluster. Only peers can change without a restart."`

	Protocols protocols.Settings `yaml:",inline"`

	Users     map[string]userSettings  `yaml:"users" see:"A user" doc:"Who may log in, by name."`
	Groups    map[string]access.Grants `yaml:"groups" see:"A group" doc:"Rights that several users share, by the group's name."`
	Anonymous string                   `yaml:"anonymous" doc:"The user that a messaging client becomes when it gives no login."`

	Defaults broker.Settings `yaml:"defaults" see:"A queue" doc:"Settings for every queue and subscription that has none of its own."`

	Keys map[string]keySettings `yaml:"encryption_keys" doc:"The keys that encrypt may name, and older ones that stored messages still need, by name."`

	Connections map[string]*connectionSettings `yaml:"connections" see:"Every remote end" doc:"Far ends that flows share, by name: each a URL, or a mapping."`

	Community *communitySettings `yaml:"community" see:"community" doc:"Switches on members and the channels that they run."`

	vhostSettings `yaml:",inline"`
	VHosts        map[string]vhostSettings `yaml:"vhosts" see:"A virtual host" doc:"Other virtual hosts, by name. The top level describes the default one, /."`
}

type limitSettings struct {
	broker.Limits `yaml:",inline"`
	Connections   int           `yaml:"connections" default:"50000" doc:"The most connections that each listener holds."`
	StopTimeout   time.Duration `yaml:"stop_timeout" default:"25s" doc:"How long a stop waits for clients and flows."`
}

func (l limitSettings) Validate() error {
	if l.Connections < 1 {
		return errors.New("connections: must be at least 1")
	}
	return nil
}

type userSettings struct {
	access.Account `yaml:",inline"`
	broker.Policy  `yaml:",inline"`
	Steps          userSteps `yaml:"steps" doc:"Interceptors for the user's messages."`
}

const subscriptionsKey = "subscriptions"

type vhostSettings struct {
	DefaultQueueType string `yaml:"default_queue_type" default:"classic" enum:"classic,quorum" doc:"The x-queue-type of a durable queue that a client makes without one."`

	Queues           map[string]queueSettings               `yaml:"queues" doc:"Settings for queues, by name or by a pattern in which * is any text. A queue named exactly always exists."`
	Topics           map[string]topicSettings               `yaml:"topics" doc:"Settings for topics and their subscriptions, by name or pattern."`
	Exchanges        map[string]broker.ExchangeSettings     `yaml:"exchanges" doc:"Exchanges and their bindings, by name."`
	Subscriptions    map[string]broker.SubscriptionSettings `yaml:"subscriptions" doc:"Durable subscriptions, by name. Each always exists, and collects from the start."`
	Policies         map[string]policy.Policy               `yaml:"policies" doc:"RabbitMQ's policies, by name. They give arguments to present and future queues and exchanges."`
	OperatorPolicies map[string]policy.Policy               `yaml:"operator_policies" doc:"RabbitMQ's operator policies, by name. One applies beside the ordinary policy, and the lower limit holds."`
	Flows            map[string]*flowSettings               `yaml:"flows" see:"Flows" doc:"What comes in and goes out, by name."`
}

func (v vhostSettings) Validate() error { return v.hostConfig("", nil).Validate() }

func (v vhostSettings) hostConfig(vhost string, steps chains) broker.HostConfig {
	c := broker.HostConfig{
		Queues: map[string]broker.Settings{}, Topics: map[string]broker.TopicSettings{}, Exchanges: v.Exchanges, Flows: map[string]broker.Chains{},
		Aliases: v.aliases(), DefaultQueueType: v.DefaultQueueType, Subscriptions: v.Subscriptions, Policies: v.Policies, OperatorPolicies: v.OperatorPolicies,
	}
	for name, q := range v.Queues {
		q.Settings.Steps = steps.of(vhost, "/queue/"+name)
		c.Queues[name] = q.Settings
	}
	for name, topic := range v.Topics {
		topic.Settings.Steps = steps.of(vhost, "/topic/"+name)
		c.Topics[name] = topic.TopicSettings
	}
	for name, f := range v.Flows {
		if chain := steps.of(vhost, "flow:"+name); f.acquisition != nil {
			c.Flows[name] = broker.Chains{In: chain}
		} else {
			c.Flows[name] = broker.Chains{Out: chain}
		}
	}
	return c
}

// Load reads a configuration file. Its error lists every fault, one a line, as
// FILE:LINE: what is wrong.
func Load(file string, options Options) (*Config, error) {
	root, err := config.Read(file)
	if err != nil {
		return nil, err
	}
	c, err := decode(root, options)
	if err == nil {
		c.path = file
	}
	return c, err
}

// Parse is Load for a file's content. The name appears in faults, and its folder
// is where relative paths start. No content gives the defaults.
func Parse(name string, yaml []byte, options Options) (*Config, error) {
	root, err := config.Parse(name, yaml)
	if err != nil {
		return nil, err
	}
	return decode(root, options)
}

func decode(root config.Section, options Options) (_ *Config, err error) {
	c := &Config{options: options, file: root, root: root}
	if _, _, err := net.SplitHostPort(options.Host); err == nil {
		return nil, errors.New("the host is an address without a port, such as 0.0.0.0; set ports under listen")
	}
	clean := root.Decode(&c.settings)
	for _, f := range c.flows() {
		f.decode(&options)
	}
	if options.Data != "" {
		if c.settings.Data, err = filepath.Abs(options.Data); err != nil {
			return nil, err
		}
	}
	c.planListeners(root.Key("listen"))
	c.checkMailboxes(root)
	c.checkVHosts(root.Key("vhosts"))
	c.checkUsers(root, clean)
	c.checkAliases()
	c.checkOwners()
	c.checkCommunity()
	c.loadKeys()
	c.decodeSteps()
	for key, f := range c.flows() {
		f.share(c.settings.Connections)
		f.complete(key.vhost, key.name, c.settings.Limits)
	}
	c.checkFlowPlaces()
	if err := root.Err(); err != nil {
		return nil, err
	}
	// Users made through the API are in the journal, so the check waits until that is read.
	if err := c.checkExposure(); err != nil && c.settings.Cluster == nil && !store.HadUsers(c.settings.Data) {
		return nil, err
	}
	return c, nil
}

// Warnings returns what is allowed but may not be meant, each as FILE:LINE: what.
func (c *Config) Warnings() []string { return slices.Clone(c.warnings) }

// checkExposure refuses a hub that other machines can reach and that has no user.
func (c *Config) checkExposure() error {
	l, exposed := c.exposed()
	if !exposed || len(c.accessConfig().Users) > 0 {
		return nil
	}
	text := l.Address + " can be reached from other machines, and there is no user; add one under users, or set SLUICE_USER and SLUICE_PASSWORD"
	if !l.at.Present() {
		return errors.New(text)
	}
	return config.Faults{l.at.Fault(text)}
}

func (c *Config) checkVHosts(section config.Section) {
	for name := range c.settings.VHosts {
		switch {
		case name == broker.DefaultHost:
			section.Key(name).Faultf("the top level of the file describes the virtual host /; move these keys there")
		case name == "" || len(name) > message.MaxNameLength || strings.ContainsFunc(name, unicode.IsControl):
			section.Key(name).Faultf("a virtual host's name has 1 to %d bytes, and no control character", message.MaxNameLength)
		}
	}
}

// checkUsers finds the names that refer to nothing. Rights in a misspelt virtual
// host would otherwise be lost without a word.
func (c *Config) checkUsers(root config.Section, clean bool) {
	vhosts := c.vhosts()
	checkVHosts := func(at config.Section, names iter.Seq[string]) {
		for name := range names {
			if _, ok := vhosts[name]; !ok {
				at.Key(name).Faultf("there is no such virtual host; define it under the top-level vhosts")
			}
		}
	}
	for name, grants := range c.settings.Groups {
		checkVHosts(root.At("groups", name, "vhosts"), maps.Keys(grants.VHosts))
	}
	for name, user := range c.settings.Users {
		at := root.Key("users").Key(name)
		checkVHosts(at.Key("vhosts"), maps.Keys(user.VHosts))
		checkVHosts(at.Key("permissions"), maps.Keys(user.Permissions))
		checkVHosts(at.Key("topic_permissions"), maps.Keys(user.TopicPermissions))
		if name == c.options.User && c.options.CheckOnly {
			c.options.User, c.options.Password = "", ""
			c.warnings = append(c.warnings, at.Fault("SLUICE_USER names this user too, which suits the client commands; sluice serve must run without it").Error())
		} else if name == c.options.User {
			at.Faultf("SLUICE_USER names this user too; remove one of the two")
		}
		if clean && at.Key("password").Present() && user.Password == "" {
			at.Key("password").Faultf("the password is empty; for a user who has none, leave the key out")
		}
	}
	root.Report(c.accessConfig().Validate())
}

func (c *Config) vhosts() map[string]vhostSettings {
	all := map[string]vhostSettings{}
	maps.Copy(all, c.settings.VHosts)
	all[broker.DefaultHost] = c.settings.vhostSettings
	return all
}

// flows yields every flow, in the order of their names.
func (c *Config) flows() iter.Seq2[flowKey, *flowSettings] {
	return func(yield func(flowKey, *flowSettings) bool) {
		vhosts := c.vhosts()
		for _, vhost := range slices.Sorted(maps.Keys(vhosts)) {
			for _, name := range slices.Sorted(maps.Keys(vhosts[vhost].Flows)) {
				if !yield(flowKey{vhost, name}, vhosts[vhost].Flows[name]) {
					return
				}
			}
		}
	}
}

// flow returns the flow of that name, or nil.
func (c *Config) flow(vhost, name string) *flowSettings { return c.vhosts()[vhost].Flows[name] }

// accessConfig leaves guest out, which depends on the data folder's past.
func (c *Config) accessConfig() access.Config {
	users := map[string]access.Account{}
	for name, user := range c.settings.Users {
		users[name] = user.Account
	}
	if c.options.User != "" {
		users[c.options.User] = access.Account{Password: c.options.Password, Admin: true}
	}
	return access.Config{Users: users, Groups: c.settings.Groups, Anonymous: c.settings.Anonymous}
}
