package attempt

import (
	"reflect"
	"testing"

	"ringside/wire"
)

func TestPathsIntoAnotherMachinesFolderLeadIntoOurOwn(t *testing.T) {
	launchIn := func(folder string) *wire.StepLaunch {
		return &wire.StepLaunch{Origin: folder, Dir: folder + "/work", Args: []string{"cat", "--in=" + folder + "/work/a"}, Env: map[string]string{"OUT": folder + "/artifacts"}}
	}
	a := &Allocation{dir: "/own/7-1-a"}
	sameMachine := t.TempDir()
	for origin, want := range map[string]string{sameMachine + "/absent": a.dir, sameMachine: sameMachine} {
		launch := launchIn(origin)
		a.relocate(launch)
		if !reflect.DeepEqual(launch, launchIn(want)) {
			t.Errorf("got %+v, want %+v", launch, launchIn(want))
		}
	}
}
