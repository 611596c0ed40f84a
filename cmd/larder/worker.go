package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/larder-cache/larder/server"
)

func (a *app) workerCommand() *cobra.Command {
	var ports string
	var config server.Config
	command := &cobra.Command{
		Use:   "worker",
		Short: "Join a fleet, and read sources for its runs",
		Long: `Runs until it is interrupted. It reads no file and is stateless: it works in a
scratch directory, under --data-dir or the system's temporary directory. Its only
routes are /healthz, /readyz and /metrics.`,
		Example: "  larder worker --temporal temporal:7233 --catalog postgres://larder@db/larder --staging s3://bucket/staging",
		Args:    validateArgCount(0, 0),
		RunE: func(command *cobra.Command, _ []string) (err error) {
			config.DataDir = a.dataDir
			if config.Ports, err = parsePorts(ports, server.Ports{}); err != nil {
				return err
			}
			worker, err := server.StartWorker(command.Context(), config)
			if err != nil {
				return err
			}
			ready := map[string]string{"http": worker.Server.HTTP}
			err = a.print(ready, func() {
				a.printf("the worker is ready\n  Role                %s\n  Probes and metrics  %s\n", worker.Role, worker.Server.HTTP)
			})
			if err == nil {
				<-command.Context().Done()
			}
			return errors.Join(err, worker.Close())
		},
	}
	command.Flags().StringVar(&ports, "ports", "", "http=`PORT` for the probes and metrics; by default a free one")
	addListenFlags(command, &config.Listen, "the probes and metrics")
	addExternalFlags(command, &config, addWorkerFlags)
	return command
}
