import fs from 'node:fs';
import { capsSchema, enforceCaps, type RequestedRights } from '../../../src/agent/settings/settings';
import { scratch } from '../../support/scratch';

const wanted: RequestedRights = { root: '/srv/app', extraRoots: [], mode: 'bypassPermissions', isSandboxed: false };

test('without caps, anything may be asked for', async () => {
  await expect(enforceCaps({}, wanted)).resolves.toBeUndefined();
});

test('the workspace and every added folder must really lie in a permitted root', async () => {
  const { path } = scratch({ 'srv/app/a': '', 'srv2/a': '' });
  fs.symlinkSync(path('srv2'), path('srv/link'));
  const enforce = (root: string, ...extra: string[]) =>
    enforceCaps({ workspaceRoots: [path('srv')] }, { ...wanted, root: path(root), extraRoots: extra.map(path) });
  await enforce('srv/app', 'srv');
  await expect(enforce('srv2')).rejects.toThrow(/cap workspaceRoots/);
  await expect(enforce('srv/link')).rejects.toThrow(/cap workspaceRoots/);
  await expect(enforce('srv/app', 'srv2')).rejects.toThrow(/srv2 is not in/);
  await expect(enforceCaps({ workspaceRoots: [] }, wanted)).rejects.toThrow(/cap workspaceRoots/);
});

test('a mode may be as permissive as the cap, and no more', async () => {
  const caps = { maxPermissionMode: 'acceptEdits' } as const;
  for (const mode of ['plan', 'dontAsk', 'default', 'acceptEdits'] as const)
    await enforceCaps(caps, { ...wanted, mode });
  await expect(enforceCaps(caps, { ...wanted, mode: 'auto' })).rejects.toThrow(/cap maxPermissionMode/);
});

test('a required sandbox cannot be left off', async () => {
  await enforceCaps({ requireSandbox: true }, { ...wanted, isSandboxed: true });
  await expect(enforceCaps({ requireSandbox: true }, wanted)).rejects.toThrow(/cap requireSandbox/);
});

test('a misspelt cap or a relative root is an error', () => {
  const results = [{ requiresSandbox: true }, { workspaceRoots: ['srv'] }].map((caps) => capsSchema.safeParse(caps));
  expect(results.map(({ success }) => success)).toEqual([false, false]);
});
