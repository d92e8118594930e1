import fs from 'node:fs';
import path from 'node:path';
import { SessionStore } from '../../src/agent/state/session-store';
import type { Environment } from '../../src/core/environment';
import type { SessionEvent } from '../../src/core/events';
import type { SessionInput } from '../../src/core/session-input';
import { CHEAP_SERVER, Rig } from './rig/rig';
import type { Script } from './rig/script';
import type { ModelOptions } from './rig/scripted-model';
import { afterTest, scratch } from './scratch';

interface Scenario extends Partial<SessionInput> {
  files?: Record<string, string | Buffer>;
  repo?: ReturnType<typeof scratch>;
  api?: ModelOptions;
  settings?: object;
  sessionId?: string;
}

/**
 * A server and a worker for this test file, with `env` added to their environment, which is cheaper than replacing the
 * worker. A test fails if it made a request that the API would refuse.
 */
export function useRuntime(env: Environment = {}) {
  let rig: Rig;
  beforeAll(async () => {
    rig = await Rig.start(env, CHEAP_SERVER);
  });
  afterAll(() => rig.stop());
  afterEach(() => {
    const objections = rig.model.objections.splice(0);
    if (objections.length > 0) throw new Error(`The API refused a request: ${objections.join('; ')}`);
  });

  async function start(script: Script, scenario: Scenario = {}) {
    const { files, repo = scratch(files), api, settings = {}, sessionId, ...input } = scenario;
    rig.model.play(script, api);
    rig.configure(settings);
    const defaults = {
      prompt: 'Do the work.',
      cwd: repo.dir,
      allowedTools: ['Bash', 'Edit', 'Write'],
      approvalTimeout: '0s',
    };
    const session = await rig.client.start({ ...defaults, ...input }, sessionId);
    const workflow = rig.temporal.workflow.getHandle(session.id);
    afterTest(() => workflow.terminate().catch(() => undefined));
    const store = new SessionStore(rig, session.id);
    const events: SessionEvent[] = [];
    const followed = (async () => {
      for await (const { at: _, offset: __, ...event } of session.events()) events.push(event);
    })();
    /** The paths of the stored records in `folder` whose names match. */
    const records = (folder: string, name = /^[^.].*\.json$/) => {
      const dir = path.join(store.folder, folder);
      return (fs.existsSync(dir) ? fs.readdirSync(dir) : [])
        .filter((file) => name.test(file))
        .map((file) => path.join(dir, file));
    };
    const result = () => followed.then(() => session.result());
    return { id: session.id, repo, workflow, store, events, records, result, model: rig.model };
  }

  return {
    get rig() {
      return rig;
    },
    start,
    async run(script: Script, scenario?: Scenario) {
      const started = await start(script, scenario);
      return { ...started, result: await started.result() };
    },
  };
}

/** A promise that the test settles when it chooses. */
export function latch() {
  let open!: () => void;
  const opened = new Promise<void>((resolve) => (open = resolve));
  return { open, opened };
}

/** Shell code that waits until the test creates `file`. */
export const awaitFile = (file: string) => `until [ -e ${file} ]; do sleep 0.1; done`;
