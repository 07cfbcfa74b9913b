package policy

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/varve-io/varve/internal/names"
)

// Quorum is a ledger's. Zero Copies leave that to the broker.
type Quorum struct {
	Copies Copies
	// MarkDeleteRate is only stored.
	MarkDeleteRate float64
}

// Copies is an ensemble, a write quorum and an ack quorum.
type Copies struct{ Ensemble, Write, Ack int }

func (c Copies) String() string {
	if c == (Copies{}) {
		return "none"
	}
	return fmt.Sprintf("%d/%d/%d", c.Ensemble, c.Write, c.Ack)
}

func (c Copies) check() error {
	if c != (Copies{}) && (c.Ack < 1 || c.Write < c.Ack || c.Ensemble < c.Write) {
		return errors.New("bookkeeperEnsemble >= bookkeeperWriteQuorum >= bookkeeperAckQuorum >= 1 must hold")
	}
	return nil
}

var copiesText = codec[Copies, any]{format: Copies.String, parse: func(text string) (c Copies, err error) {
	if _, _ = fmt.Sscanf(text, "%d/%d/%d", &c.Ensemble, &c.Write, &c.Ack); c.String() != text { // A failure shows in the comparison.
		return c, fmt.Errorf("%s is not three numbers", names.Quote(text))
	}
	return c, c.check()
}}

var decimalText = codec[float64, any]{
	format: func(n float64) string { return strconv.FormatFloat(n, 'g', -1, 64) },
	parse: func(text string) (float64, error) {
		n, err := strconv.ParseFloat(text, 64)
		if err != nil || n < 0 || math.IsNaN(n) || math.IsInf(n, 0) {
			return 0, fmt.Errorf("%s is not a number from 0 up", names.Quote(text))
		}
		return n, nil
	},
}

type pulsarQuorum struct {
	Ensemble       int     `json:"bookkeeperEnsemble"`
	Write          int     `json:"bookkeeperWriteQuorum"`
	Ack            int     `json:"bookkeeperAckQuorum"`
	MarkDeleteRate float64 `json:"managedLedgerMaxMarkDeleteRate"`
}

var quorumKind = codec[Quorum, pulsarQuorum]{
	syntax: "three numbers such as 3/3/2, or none",
	fromPulsar: func(p pulsarQuorum) (Quorum, error) {
		copies := Copies{p.Ensemble, p.Write, p.Ack}
		return Quorum{copies, p.MarkDeleteRate}, copies.check()
	},
	toPulsar: func(q Quorum) pulsarQuorum {
		return pulsarQuorum{q.Copies.Ensemble, q.Copies.Write, q.Copies.Ack, q.MarkDeleteRate}
	},
}.inParts(Quorum{},
	partOf("copies", copiesText, func(q *Quorum) *Copies { return &q.Copies }),
	partOf("mark-delete-rate", decimalText, func(q *Quorum) *float64 { return &q.MarkDeleteRate }))

// Affinity is groups of bookies.
type Affinity struct{ Primary, Secondary List }

type pulsarAffinity struct {
	Primary   string `json:"bookkeeperAffinityGroupPrimary"`
	Secondary string `json:"bookkeeperAffinityGroupSecondary"`
}

// groupsText joins with a plus, since commas separate the parts.
var groupsText = codec[List, any]{
	parse: func(text string) (List, error) {
		if strings.Contains(text, "=") {
			return "", errors.New("a group's name has no =")
		}
		return listKind().parse(strings.ReplaceAll(text, "+", ","))
	},
	format: func(groups List) string { return strings.ReplaceAll(listKind().format(groups), ",", "+") },
}

var affinityKind = codec[Affinity, pulsarAffinity]{
	syntax: "groups, and others to fall back on, as in ssd+nvme,secondary=hdd; or none",
	fromPulsar: func(p pulsarAffinity) (Affinity, error) {
		primary, primaryErr := listKind().fromPulsar(List(p.Primary).Words())
		secondary, secondaryErr := listKind().fromPulsar(List(p.Secondary).Words())
		return Affinity{primary, secondary}, errors.Join(primaryErr, secondaryErr)
	},
	toPulsar: func(a Affinity) pulsarAffinity { return pulsarAffinity{string(a.Primary), string(a.Secondary)} },
}.inParts(Affinity{},
	partOf("primary", groupsText, func(a *Affinity) *List { return &a.Primary }),
	partOf("secondary", groupsText, func(a *Affinity) *List { return &a.Secondary }))
