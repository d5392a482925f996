package broker

import (
	"github.com/sluicemq/sluice/core/declare"
	"github.com/sluicemq/sluice/core/history"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/pipeline"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/refusal"
	"github.com/sluicemq/sluice/core/rekey"
	"github.com/sluicemq/sluice/core/stream"
)

// Activities has moved.
type Activities = policy.Activities

// AskedFor has moved.
var AskedFor = refusal.AskedFor

// Audit has moved.
const Audit = history.Audit

// BindingSettings has moved.
type BindingSettings = policy.BindingSettings

// BindingSpec has moved.
type BindingSpec = declare.BindingSpec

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

// Declarations has moved.
type Declarations = policy.Declarations

// DefaultHost has moved.
const DefaultHost = naming.DefaultHost

// Deferred has moved.
var Deferred = refusal.Deferred

// Error has moved.
type Error = refusal.Error

// ExchangeSettings has moved.
type ExchangeSettings = policy.ExchangeSettings

// ExchangeSpec has moved.
type ExchangeSpec = declare.ExchangeSpec

// Failed has moved.
const Failed = policy.Failed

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

// GapProperty has moved.
const GapProperty = stream.GapProperty

// HasVirtualTopic has moved.
var HasVirtualTopic = naming.HasVirtualTopic

// HistoryChange has moved.
type HistoryChange = history.Change

// HistoryQuery has moved.
type HistoryQuery = history.Query

// HistoryStatus has moved.
type HistoryStatus = history.Status

// HostConfig has moved.
type HostConfig = policy.HostConfig

// Insertion has moved.
const Insertion = policy.Insertion

// Invalid has moved.
const Invalid = refusal.Invalid

// Journey has moved.
type Journey = history.Journey

// JourneyQuery has moved.
type JourneyQuery = history.JourneyQuery

// Keep has moved.
type Keep = policy.Keep

// KeyUse has moved.
type KeyUse = rekey.KeyUse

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

// Offset has moved.
type Offset = stream.Offset

// OffsetAt has moved.
var OffsetAt = stream.OffsetAt

// OffsetProperty has moved.
const OffsetProperty = stream.OffsetProperty

// Overflow has moved.
const Overflow = policy.Overflow

// ParseActivities has moved.
var ParseActivities = policy.ParseActivities

// ParseOffset has moved.
var ParseOffset = stream.ParseOffset

// Policy has moved.
type Policy = policy.FailurePolicy

// Production has moved.
const Production = policy.Production

// PullProperty has moved.
const PullProperty = stream.PullProperty

// QueueRequest has moved.
type QueueRequest = declare.QueueRequest

// QueueSpec has moved.
type QueueSpec = declare.QueueSpec

// Reason has moved.
type Reason = policy.Reason

// Record has moved.
type Record = history.Record

// Rejected has moved.
const Rejected = policy.Rejected

// Retain has moved.
const Retain = history.Retain

// Retention has moved.
type Retention = policy.Retention

// Settings has moved.
type Settings = policy.Settings

// Stage has moved.
type Stage = history.Stage

// SubscriptionSettings has moved.
type SubscriptionSettings = policy.SubscriptionSettings

// TooLarge has moved.
const TooLarge = refusal.TooLarge

// TopicSettings has moved.
type TopicSettings = policy.TopicSettings

// Track has moved.
const Track = history.Track

// Unavailable has moved.
const Unavailable = refusal.Unavailable
