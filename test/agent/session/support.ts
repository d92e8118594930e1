import { type Reply, type Script, text } from '../../support/rig/script';
import { useRuntime } from '../../support/runtime';
import { until } from '../../support/scratch';

/** Its sessions have no sandbox and take no checkpoints, which halves the cost of a test that is about neither. */
export function usePlainRuntime(): ReturnType<typeof useRuntime> {
  const runtime = useRuntime();
  const plain = (scenario: Parameters<typeof runtime.start>[1] = {}) => ({
    sandbox: false,
    ...scenario,
    settings: { checkpoints: false, ...scenario.settings },
  });
  return {
    get rig() {
      return runtime.rig;
    },
    start: (script, scenario) => runtime.start(script, plain(scenario)),
    run: (script, scenario) => runtime.run(script, plain(scenario)),
  };
}

/** One reply for each request, and then "Done." */
export const inOrder =
  (...replies: Reply[]): Script =>
  () =>
    replies.shift() ?? [text('Done.')];

export const inPhase = (workflow, phase: string) =>
  until(phase, async () => (await workflow.query('status')).phase === phase);
