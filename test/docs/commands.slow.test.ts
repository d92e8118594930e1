// Runs the shell blocks of the users' pages as they are written.
import fs from 'node:fs';
import path from 'node:path';
import { useRuntime } from '../support/runtime';
import { blocksOf, ROOT, TUTORIAL, USERS_PAGES } from './pages';
import { openPage, type Walks } from './walk';
import { BATCH_WALKS } from './walks/batches';
import { OPERATION_WALKS } from './walks/operations';
import { REFERENCE_WALKS } from './walks/reference';
import { SESSION_WALKS } from './walks/sessions';
import { SET_UP_WALKS } from './walks/set-up';

const WALKS: Walks = { ...SESSION_WALKS, ...BATCH_WALKS, ...SET_UP_WALKS, ...OPERATION_WALKS, ...REFERENCE_WALKS };
// The tutorial brings its own services and model, so it has a test of its own.
const WITH_COMMANDS = USERS_PAGES.filter((page) => page !== TUTORIAL && blocksOf(page, 'sh').length > 0);

const runtime = useRuntime();

test.each(WITH_COMMANDS)('the commands in %s work', async (name) => {
  const walk = WALKS[name] ?? {};
  const page = openPage(runtime.rig, name, walk);

  if (walk.run) await walk.run(page);
  else while (page.unrun.length > 0) await page.next();

  expect(page.unrun).toEqual([]);
});

test('every walk has its page', () => {
  expect(Object.keys(WALKS).filter((page) => !WITH_COMMANDS.includes(page))).toEqual([]);
});

const ELSEWHERE = Object.entries(WALKS).flatMap(([page, { elsewhere = {} }]) =>
  Object.entries(elsewhere).map(([part, file]) => [page, part, file]),
);

test.each(ELSEWHERE)('%s still has a block with "%s", and %s is there to cover it', (page, part, file) => {
  expect(blocksOf(page, 'sh').join()).toContain(part);
  expect(fs.existsSync(path.join(ROOT, file))).toBe(true);
});
