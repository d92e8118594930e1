import fs from 'node:fs';
import { realPath, trace } from '../../../src/platform/files/paths';
import { scratch } from '../../support/scratch';

test.each([
  ['deep/f', 'a/b/f', ['deep'], true],
  ['deep/..', 'a', ['deep'], true],
  ['twice/./new/', 'a/b/new', ['twice', 'deep'], false],
  ['missing/../deep/f', 'a/b/f', ['deep'], true],
  ['dangling/../x', 'gone/x', ['dangling'], false],
  ['loop/x', 'loop/x', ['loop'], false],
])('%s leads to %s through the links %j', async (name, target, links, exists) => {
  const folder = scratch({ 'a/b/f': '' });
  const made = { deep: 'a/b', twice: folder.path('deep'), dangling: 'gone/too', loop: 'loop' };
  for (const [link, text] of Object.entries(made)) fs.symlinkSync(text, folder.path(link));
  const file = `${folder.dir}/${name}`;

  expect(trace(file)).toEqual({ target: folder.path(target), links: links.map(folder.path), exists });
  expect(await realPath(file)).toBe(folder.path(target));
});

test('a path of any depth is followed', async () => {
  const { dir } = scratch();

  expect(await realPath(`${dir}/${'a/'.repeat(50_000)}${'../'.repeat(50_000)}b`)).toBe(`${dir}/b`);
});
