package jgmfilereceiver

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/jobgpumonitor/jgm/internal/spool/follow"
)

func TestOnlyAnObjectionToTheDataIsARefusal(t *testing.T) {
	permanent := func(code codes.Code, text string) error { return consumererror.NewPermanent(status.Error(code, text)) }
	for err, refused := range map[error]bool{
		errors.New("connection refused"):                                             false,
		status.Error(codes.ResourceExhausted, "responded with HTTP Status Code 429"): false,
		permanent(codes.Unauthenticated, "responded with HTTP Status Code 401"):      false,
		permanent(codes.Unknown, "responded with HTTP Status Code 500"):              false,
		permanent(codes.InvalidArgument, "responded with HTTP Status Code 400"):      true,
		permanent(codes.Unknown, "responded with HTTP Status Code 413"):              true,
		permanent(codes.ResourceExhausted, "received message larger than max"):       true,
		consumererror.NewPermanent(errors.New("cannot marshal")):                     true,
	} {
		assert.ErrorIs(t, judge(err), err)
		assert.Equal(t, refused, errors.Is(judge(err), follow.ErrRefused), err)
	}
	assert.NoError(t, judge(nil))
}
