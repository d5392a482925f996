package broker

import (
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/pipeline"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/refusal"
)

// Activities has moved.
type Activities = policy.Activities

// AskedFor has moved.
var AskedFor = refusal.AskedFor

// BindingSettings has moved.
type BindingSettings = policy.BindingSettings

// Chain has moved.
type Chain = pipeline.Chain

// Chains has moved.
type Chains = pipeline.Chains

// Code has moved.
type Code = refusal.Code

// CodeOf has moved.
var CodeOf = refusal.CodeOf

// Config has moved.
type Config = policy.Config

// Consumption has moved.
const Consumption = policy.Consumption

// DeadLetter has moved.
type DeadLetter = policy.DeadLetter

// Declarations has moved.
type Declarations = policy.Declarations

// DefaultHost has moved.
const DefaultHost = naming.DefaultHost

// Deferred has moved.
var Deferred = refusal.Deferred

// Deleted has moved.
const Deleted = policy.Deleted

// DestinationDeleted has moved.
const DestinationDeleted = policy.DestinationDeleted

// Duplicate has moved.
const Duplicate = policy.Duplicate

// Error has moved.
type Error = refusal.Error

// ExchangeSettings has moved.
type ExchangeSettings = policy.ExchangeSettings

// Expired has moved.
const Expired = policy.Expired

// Failed has moved.
const Failed = policy.Failed

// Filtered has moved.
const Filtered = policy.Filtered

// FlowSubscription has moved.
var FlowSubscription = naming.FlowSubscription

// FlowUserPrefix has moved.
const FlowUserPrefix = naming.FlowUserPrefix

// ForLog has moved.
var ForLog = refusal.ForLog

// Forbidden has moved.
const Forbidden = refusal.Forbidden

// Full has moved.
const Full = refusal.Full

// HasVirtualTopic has moved.
var HasVirtualTopic = naming.HasVirtualTopic

// HostConfig has moved.
type HostConfig = policy.HostConfig

// Insertion has moved.
const Insertion = policy.Insertion

// Invalid has moved.
const Invalid = refusal.Invalid

// Keep has moved.
type Keep = policy.Keep

// Limits has moved.
type Limits = policy.Limits

// Link has moved.
type Link = pipeline.Step

// Locked has moved.
const Locked = refusal.Locked

// NoEncryption has moved.
const NoEncryption = policy.NoEncryption

// NoSpace has moved.
const NoSpace = refusal.NoSpace

// NotFound has moved.
const NotFound = refusal.NotFound

// Overflow has moved.
const Overflow = policy.Overflow

// ParseActivities has moved.
var ParseActivities = policy.ParseActivities

// Policy has moved.
type Policy = policy.FailurePolicy

// Production has moved.
const Production = policy.Production

// Reason has moved.
type Reason = policy.Reason

// Rejected has moved.
const Rejected = policy.Rejected

// Retention has moved.
type Retention = policy.Retention

// Settings has moved.
type Settings = policy.Settings

// SubscriptionSettings has moved.
type SubscriptionSettings = policy.SubscriptionSettings

// TooLarge has moved.
const TooLarge = refusal.TooLarge

// TopicSettings has moved.
type TopicSettings = policy.TopicSettings

// Unavailable has moved.
const Unavailable = refusal.Unavailable

// Unroutable has moved.
const Unroutable = policy.Unroutable
