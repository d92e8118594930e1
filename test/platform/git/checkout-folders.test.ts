import { checkoutFolderOf, checkoutsHome, worktreeFolder } from '../../../src/platform/git/checkout-folders';
import { scratch } from '../../support/scratch';

test.each([
  ['.longhaul', 'longhaul-checkouts'],
  ['..other.home', 'other.home-checkouts'],
  ['longhaul', 'longhaul'],
])('the home %s has its checkouts in %s', (home, expected) => {
  const { path } = scratch({ [`${home}/settings.json`]: '{}' });
  const folder = path(`${expected}/worktrees/one`);

  expect([checkoutsHome(path(home)), worktreeFolder(path(home), 'one')]).toEqual([path(expected), folder]);
  expect(checkoutFolderOf(path(home), `${folder}/files/src`)).toBe(folder);
  expect(checkoutFolderOf(path(home), path('elsewhere/worktrees/one/files'))).toBeUndefined();
});

test('a checkout that is in a hidden home already stays there', () => {
  const { path } = scratch({ '.longhaul/worktrees/old/files/a': '' });
  const folder = path('.longhaul/worktrees/old');

  expect(worktreeFolder(path('.longhaul'), 'old')).toBe(folder);
  expect(checkoutFolderOf(path('.longhaul'), `${folder}/files`)).toBe(folder);
});

test("a hidden home in a project keeps its checkouts out of the project's files", () => {
  const { path } = scratch({ '.git/HEAD': '', '.longhaul/settings.json': '{}' });

  expect(checkoutsHome(path('.longhaul'))).toBe(path('.longhaul'));
});
