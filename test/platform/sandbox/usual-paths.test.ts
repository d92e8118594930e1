import { credentialPaths } from '../../../src/platform/sandbox/usual-paths';
import { scratch } from '../../support/scratch';

function isHidden(name: string, content: string) {
  const home = scratch({ [name]: content });
  return credentialPaths(home.dir, { COMPOSER_HOME: home.path('php') }).includes(home.path(name));
}

test.each([
  ['.config/pypoetry/auth.toml', ''],
  ['.config/containers/auth.json', '{}'],
  ['.config/composer/auth.json', '{}'],
  ['.composer/auth.json', '{}'],
  ['php/auth.json', '{}'],
  ['.bundle/config', '---\nBUNDLE_GEMS__EXAMPLE__COM: "ada:otter"\n'],
  ['.bunfig.toml', '[install]\nregistry = "https://ada:otter@npm.example"\n'],
  ['.nuget/NuGet/NuGet.Config', '<add key="ClearTextPassword" value="otter" />'],
  ['.config/NuGet/NuGet.Config', '<apikeys><add key="feed" value="otter" /></apikeys>'],
])('the sandbox hides the login in ~/%s', (name, content) => expect(isHidden(name, content)).toBe(true));

test.each([
  ['.bundle/config', '---\nBUNDLE_JOBS: "4"\nBUNDLE_BUILD__PG: "--with-pg-dir=/opt/pg"\n'],
  ['.bunfig.toml', '[install]\nexact = true\n'],
  ['.nuget/NuGet/NuGet.Config', '<add key="nuget.org" value="https://api.nuget.org/v3/index.json" />'],
])('~/%s stays readable if it has only settings', (name, content) => expect(isHidden(name, content)).toBe(false));
