package service

import (
	"context"
	"errors"

	"github.com/varve-io/varve/broker/internal/refusal"
	"github.com/varve-io/varve/internal/policy"
	"github.com/varve-io/varve/metastore"
)

// FormatSurvey is what Formats gives.
type FormatSurvey = metastore.FormatSurvey

// Formats gives the cluster's format version, and the newest that each node knows.
func (s *Service) Formats(ctx context.Context, who Principal) (FormatSurvey, error) {
	if err := s.allow(ctx, who, Operate, policy.Target{}); err != nil {
		return FormatSurvey{}, err
	}
	return metastore.SurveyFormats(ctx, s.config.KV, metastore.Formats{})
}

// Finalized has the format versions before and after. They are equal if there was nothing to raise.
type Finalized struct {
	From uint32 `json:"previousFormatVersion"`
	To   uint32 `json:"formatVersion"`
}

// Finalize ends an upgrade: no node can be rolled back afterwards.
func (s *Service) Finalize(ctx context.Context, who Principal) (done Finalized, err error) {
	if err := s.allow(ctx, who, Operate, policy.Target{}); err != nil {
		return done, err
	}
	if done.From, done.To, err = metastore.Finalize(ctx, s.config.KV, metastore.Formats{}); errors.Is(err, metastore.ErrNodesBehind) {
		err = refusal.New(refusal.BadValue, "%v", err)
	}
	return done, err
}
