export { type MatchMasker, matchMasker } from './secret-files';
