import path from 'node:path';
import type { Environment } from '../../core/environment';
import { isRandom } from '../secrets/heuristics';
import { smallText } from '../secrets/secret-files';

const CREDENTIALS = [
  '.ssh .gnupg .aws .azure .oci .kube .docker .netrc .git-credentials .password-store .vault-token .pgpass .my.cnf',
  '.npmrc .pypirc .cargo/credentials .cargo/credentials.toml .gem/credentials .terraform.d/credentials.tfrc.json',
  '.claude.json .claude/.credentials.json .codex/auth.json .local/share/keyrings .cache/huggingface/token',
  '.bash_history .zsh_history .mozilla Library/Keychains',
  '.composer/auth.json .local/share/gem/credentials .local/share/uv/credentials .local/share/python_keyring',
  '.sbt/.credentials .sbt/1.0/credentials.sbt .ivy2/.credentials .m2/settings-security.xml .lein/credentials.clj',
  '.pub-cache/credentials.json .hex/hex.config .conan2/credentials.json .cache/huggingface/stored_tokens .huggingface/token',
  '.kaggle .s3cfg .boto .databrickscfg .mylogin.cnf .pulumi/credentials.json .fly/config.yml .jfrog .subversion/auth',
  '.sentryclirc .gemini/oauth_creds.json .local/share/com.vercel.cli .wrangler/config .psql_history .mysql_history',
].flatMap((line) => line.split(' '));

const CREDENTIALS_IN_CONFIG = [
  'gcloud gh glab-cli git/credentials op rclone temporalio google-chrome chromium hub github-copilot doctl hcloud',
  'pypoetry/auth.toml composer/auth.json containers/auth.json helm/registry/config.json sops/age argocd stripe',
  'dart/pub-credentials.json dart/pub-tokens.json netlify/config.json configstore/firebase-tools.json .wrangler/config',
].flatMap((line) => line.split(' '));

const CREDENTIAL_VARIABLES = [
  'SSH_AUTH_SOCK',
  'GOOGLE_APPLICATION_CREDENTIALS',
  'AWS_SHARED_CREDENTIALS_FILE',
  'REGISTRY_AUTH_FILE',
];

const CREDENTIALS_IN_FOLDER = {
  COMPOSER_HOME: 'auth.json',
  POETRY_CONFIG_DIR: 'auth.toml',
  DOCKER_CONFIG: 'config.json',
};

/** A tool may fail if it cannot read its settings, so these are hidden only if they may hold a login. */
const SETTINGS = '.bundle/config .bunfig.toml .nuget/NuGet/NuGet.Config .gemrc .condarc .terraformrc'.split(' ');
const SETTINGS_IN_CONFIG = '.bunfig.toml NuGet/NuGet.Config helm/repositories.yaml pdm/config.toml'.split(' ');
/** Bundler files a login under the name of its host. */
const LOGIN =
  /passw|token|secret|credential|auth|api[-_]?key|:\/\/[^\s/]*@|^BUNDLE_(?!(?:BUILD|GEM|LOCAL|MIRROR|PATH)__)\w+__/im;

const START_UP_FILES = [
  '.claude .gitconfig .config/git .config/fish .config/systemd .config/autostart Library/LaunchAgents',
  '.profile .bashrc .bash_profile .bash_login .bash_logout .zshenv .zprofile .zshrc .zlogin',
].flatMap((line) => line.split(' '));

export function credentialPaths(userHome: string, env: Environment): string[] {
  const configs = [
    path.join(userHome, '.config'),
    path.join(userHome, 'Library/Application Support'),
    env.XDG_CONFIG_HOME ?? '',
  ];
  const within = (folders: string[], names: string[]): string[] =>
    folders.flatMap((folder) => names.map((name) => path.join(folder, name)));
  const settings = [
    ...within([userHome], SETTINGS),
    ...within(configs, SETTINGS_IN_CONFIG),
    env.BUNDLE_USER_CONFIG ?? '',
  ];
  return [
    ...within([userHome], CREDENTIALS),
    ...within(configs, CREDENTIALS_IN_CONFIG),
    ...settings.filter(mayHoldLogin),
    ...Object.entries(CREDENTIALS_IN_FOLDER).map(([variable, name]) => path.join(env[variable] ?? '', name)),
    ...CREDENTIAL_VARIABLES.map((name) => env[name] ?? ''),
  ].filter((file) => path.isAbsolute(file));
}

function mayHoldLogin(file: string): boolean {
  const text = smallText(file);
  return text === undefined || LOGIN.test(text) || text.split(/\W+/).some(isRandom);
}

/** These run outside any sandbox. They need protecting when the home folder itself is writable. */
export function startUpPaths(userHome: string): string[] {
  return START_UP_FILES.map((name) => path.join(userHome, name));
}
