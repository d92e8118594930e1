import fs from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';

export { until } from './rig/program';

const cleanups: (() => unknown)[] = [];

afterEach(async () => {
  for (const cleanup of cleanups.splice(0).reverse()) await cleanup();
});

/** Runs after the current test, last registered first. */
export function afterTest(cleanup: () => unknown) {
  cleanups.push(cleanup);
}

/** A folder holding `files`, removed after the current test. */
export function scratch(files: Record<string, string | Buffer> = {}) {
  const dir = fs.realpathSync(fs.mkdtempSync(path.join(tmpdir(), 'longhaul-test-')));
  afterTest(() => fs.promises.rm(dir, { recursive: true, force: true, maxRetries: 5 }));
  const folder = {
    dir,
    path: (name: string) => path.join(dir, name),
    exists: (name: string) => fs.existsSync(folder.path(name)),
    read: (name: string) => fs.readFileSync(folder.path(name), 'utf8'),
    lines: (name: string) => (folder.exists(name) ? folder.read(name).split('\n').filter(Boolean) : []),
    write(name: string, content: string | Buffer) {
      fs.mkdirSync(path.dirname(folder.path(name)), { recursive: true });
      fs.writeFileSync(folder.path(name), content);
    },
  };
  for (const [name, content] of Object.entries(files)) folder.write(name, content);
  return folder;
}
