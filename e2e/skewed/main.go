// Command skewed is `breakwater serve` with a clock that is off by the duration in CLOCK_OFFSET.
package main

import (
	"context"
	"errors"
	"log"
	"os"
	"time"

	"example.com/breakwater/internal/app"
	"example.com/breakwater/internal/clock"
)

func main() {
	offset, badOffset := time.ParseDuration(os.Getenv("CLOCK_OFFSET"))
	o, err := app.OptionsFromEnvironment(context.Background())
	err = errors.Join(err, badOffset)
	if err == nil {
		o.Now, o.Sleep = func() time.Time { return time.Now().Add(offset) }, clock.Sleep
		err = app.Run(context.Background(), o, func(_ *app.App, url string) { o.Log.Info("listening", "url", url) })
	}
	if err != nil {
		log.Fatal(err)
	}
}
