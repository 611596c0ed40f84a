package deploy

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apps "k8s.io/api/apps/v1"
	core "k8s.io/api/core/v1"
	policy "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"

	"github.com/larder-cache/larder/testenv"
)

func readFiles(t *testing.T, pattern string) (texts []string) {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	require.NoError(t, err)
	require.NotEmpty(t, paths, pattern)
	for _, path := range paths {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		texts = append(texts, string(text))
	}
	return texts
}

// runCommand requires program to succeed and returns its combined output.
func runCommand(t *testing.T, program string, args ...string) string {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput()
	require.NoError(t, err, "%s %v: %s", program, args, output)
	return string(output)
}

// requireValidArgs requires that larder accepts the command and flags in args.
func requireValidArgs(t *testing.T, args []string) {
	t.Helper()
	require.Contains(t, runCommand(t, testenv.Larder(t), slices.Concat(args, []string{"--help"})...), "larder "+args[0])
}

func TestManifestsDecodeStrictlyAndAreConsistent(t *testing.T) {
	scheme := runtime.NewScheme()
	require.NoError(t, new(runtime.NewSchemeBuilder(apps.AddToScheme, core.AddToScheme, policy.AddToScheme)).AddToScheme(scheme))
	decoder := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer()
	var pods []core.PodTemplateSpec
	var selectors []map[string]string
	settings := map[string]map[string]string{}
	for document := range strings.SplitSeq(strings.Join(readFiles(t, "kubernetes/*.yaml"), "---\n"), "\n---\n") {
		decoded, _, err := decoder.Decode([]byte(document), nil, nil)
		require.NoError(t, err)
		switch object := decoded.(type) {
		case *apps.StatefulSet:
			for _, claim := range object.Spec.VolumeClaimTemplates {
				object.Spec.Template.Spec.Volumes = append(object.Spec.Template.Spec.Volumes, core.Volume{Name: claim.Name})
			}
			pods, selectors = append(pods, object.Spec.Template), append(selectors, object.Spec.Selector.MatchLabels)
		case *apps.Deployment:
			pods, selectors = append(pods, object.Spec.Template), append(selectors, object.Spec.Selector.MatchLabels)
		case *core.Service:
			selectors = append(selectors, object.Spec.Selector)
		case *policy.PodDisruptionBudget:
			selectors = append(selectors, object.Spec.Selector.MatchLabels)
		case *core.ConfigMap:
			settings[object.Name] = object.Data
		}
	}

	require.Len(t, pods, 2)
	for _, selector := range selectors {
		assert.Contains(t, []map[string]string{pods[0].Labels, pods[1].Labels}, selector)
	}
	for _, pod := range pods {
		container := pod.Spec.Containers[0]
		requireValidArgs(t, container.Args)
		assert.Contains(t, settings, container.EnvFrom[0].ConfigMapRef.Name)
		for _, mount := range container.VolumeMounts {
			assert.True(t, slices.ContainsFunc(pod.Spec.Volumes, func(v core.Volume) bool { return v.Name == mount.Name }), mount.Name)
		}
	}
	file := filepath.Join(t.TempDir(), "larder.yaml")
	require.NoError(t, os.WriteFile(file, []byte(settings["larder-definitions"]["larder.yaml"]), 0o600))
	runCommand(t, testenv.Larder(t), "check", "-f", file)
	runCommand(t, testenv.Larder(t), "check", "-f", "compose/larder.yaml")
}

func TestImageIsBuiltWithTheModulesGoAndStartsACommand(t *testing.T) {
	dockerfile := readFiles(t, "Dockerfile")[0]
	version := regexp.MustCompile(`(?m)^go (\d+\.\d+)`).FindStringSubmatch(readFiles(t, "../go.mod")[0])[1]
	require.Contains(t, dockerfile, "FROM golang:"+version+"-")
	var args []string
	require.NoError(t, json.Unmarshal([]byte(regexp.MustCompile(`(?m)^CMD (.*)`).FindStringSubmatch(dockerfile)[1]), &args))
	requireValidArgs(t, args)
}

func TestThirdPartyImagesHavePinnedVersions(t *testing.T) {
	images := regexp.MustCompile(`(?m)image: (.*)`).FindAllStringSubmatch(strings.Join(readFiles(t, "*/*.yaml"), ""), -1)
	require.NotEmpty(t, images)
	for _, image := range images {
		assert.Regexp(t, `^(larder|[a-z/]+:[\d.]+)$`, image[1])
	}
}

func TestVariablesAndMetricsAreDocumented(t *testing.T) {
	manual := strings.Join(slices.Concat(readFiles(t, "../docs/[^d]*.md"), readFiles(t, "../README.md")), "") + runCommand(t, testenv.Larder(t), "serve", "--help")
	files := slices.Concat(readFiles(t, "Dockerfile"), readFiles(t, "[cks]*/*"), readFiles(t, "prometheus/alerts.yaml"))
	for _, name := range regexp.MustCompile(`LARDER_[A-Z_]+|larder_[a-z_]+`).FindAllString(strings.Join(files, ""), -1) {
		assert.True(t, strings.Contains(manual, name), name)
	}
}
