package api

import (
	"net/http/pprof"

	"github.com/gin-gonic/gin"
)

// addPprofRoutes serves Go's profiles to admins. It leaves out cmdline, since the command line may hold the database's password.
func (e *edge) addPprofRoutes() {
	e.GET("/debug/pprof/*profile", func(c *gin.Context) {
		if !e.admit(c, policy{roles: admins}) {
			return
		}
		switch c.Param("profile") {
		case "/profile":
			pprof.Profile(c.Writer, c.Request)
		case "/trace":
			pprof.Trace(c.Writer, c.Request)
		default:
			pprof.Index(c.Writer, c.Request)
		}
	})
}
