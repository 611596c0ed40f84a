package console

import (
	"embed"
	"io/fs"
	"net/http"
	"strconv"
	"sync"

	"github.com/zeebo/xxh3"
)

//go:embed pages static
var files embed.FS

// staticVersion changes with any static file, so that browsers can cache the files indefinitely.
var staticVersion = sync.OnceValue(func() string {
	hash := xxh3.New()
	names, _ := fs.Glob(files, "static/*") // the pattern is valid
	for _, name := range names {
		content, _ := files.ReadFile(name) // it has just been listed
		_, _ = hash.Write(content)         // writing to a hash cannot fail
	}
	return strconv.FormatUint(hash.Sum64(), 36)
})

func staticLink(file string) string { return pageURL("static/" + staticVersion() + "/" + file) }

func serveStatic(w http.ResponseWriter, r *http.Request) {
	if r.PathValue("version") == staticVersion() {
		w.Header().Set("Cache-Control", "max-age=31536000, immutable")
	}
	static, _ := fs.Sub(files, "static") // the name is valid
	http.ServeFileFS(w, r, static, r.PathValue("file"))
}
