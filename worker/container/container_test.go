package container

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"ringside/spec"
)

func TestEachKindOfGPUHasItsFlag(t *testing.T) {
	for device, want := range map[spec.DeviceKind]string{spec.DeviceCUDA: "--nv", spec.DeviceROCm: "--rocm", spec.DeviceCPU: ""} {
		args, _ := (&Apptainer{}).Wrap(Command{Image: "/a.sif", Device: device})
		flags := slices.DeleteFunc(args[:slices.Index(args, "/a.sif")], func(arg string) bool { return arg != "--nv" && arg != "--rocm" })
		if got := strings.Join(flags, " "); got != want {
			t.Errorf("%s gets %q, want %q", device, got, want)
		}
	}
}

func TestAnyVariablesSurviveTheWayIn(t *testing.T) {
	value := rapid.Custom(func(t *rapid.T) string {
		return strings.Repeat(string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes")), rapid.SampledFrom([]int{1, 1, 20_000}).Draw(t, "times"))
	})
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.MapOfN(rapid.String(), value, 0, 3).Draw(t, "variables")
		env := Variables{Above: want}.encode()
		for name, part := range env {
			if len(part) > partBytes || strings.ContainsAny(part, "$`'\"\\,\n ") {
				t.Fatalf("%s is too long, or means something to a shell", name)
			}
		}
		got, err := takeVariables(env)
		if err != nil || !maps.Equal(got.Above, want) || len(env) > 0 {
			t.Fatalf("got %q and %v, and %d parts are left", got.Above, err, len(env))
		}
	})
}

func TestASpecsLibraryPathKeepsTheDriversLibraries(t *testing.T) {
	env := Variables{Above: map[string]string{"LD_LIBRARY_PATH": "/mine"}}.around(map[string]string{"LD_LIBRARY_PATH": driverLibraries})
	if got, want := env["LD_LIBRARY_PATH"], "/mine:"+driverLibraries; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
