"""Why a stage failed, and what would mend it."""
