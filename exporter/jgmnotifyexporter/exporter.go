package jgmnotifyexporter

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/exporter"
	"go.opentelemetry.io/collector/extension/xextension/storage"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.uber.org/zap"

	"github.com/jobgpumonitor/jgm/internal/notify"
)

type notifyExporter struct {
	cfg *Config
	set exporter.Settings

	notifier *notify.Notifier
	client   storage.Client
	cancel   context.CancelFunc
	running  sync.WaitGroup
}

func (e *notifyExporter) start(ctx context.Context, host component.Host) error {
	routes, err := e.cfg.routes()
	if err != nil {
		return err
	}
	options := notify.Options{Routes: routes, Store: notify.MemoryStore{}, Warn: e.warn, DigestWindow: e.cfg.DigestWindow}
	if id := e.cfg.Storage; id == nil {
		e.warn(errors.New("no storage is set, so a restart loses the messages that wait and may repeat others"))
	} else if extension, ok := host.GetExtensions()[*id].(storage.Extension); !ok {
		return fmt.Errorf("storage: %s is not a storage extension under service::extensions", id)
	} else if e.client, err = extension.GetClient(ctx, component.KindExporter, e.set.ID, ""); err != nil {
		return fmt.Errorf("cannot open the storage %s: %w", id, err)
	} else {
		options.Store = e.client
	}
	if e.notifier, err = notify.New(ctx, options); err != nil {
		return err
	}
	ctx, e.cancel = context.WithCancel(context.WithoutCancel(ctx))
	e.running.Go(func() { e.notifier.Run(ctx) })
	return nil
}

func (e *notifyExporter) warn(err error) {
	e.set.Logger.WithOptions(zap.AddStacktrace(zap.ErrorLevel)).Warn(err.Error())
}

func (e *notifyExporter) consume(ctx context.Context, logs plog.Logs) error {
	return e.notifier.Consume(ctx, logs)
}

func (e *notifyExporter) shutdown(ctx context.Context) error {
	if e.cancel != nil {
		e.cancel()
	}
	e.running.Wait()
	if e.client != nil {
		return e.client.Close(ctx)
	}
	return nil
}
