export { matchesWildcard } from '../../platform/shell/wildcard';
