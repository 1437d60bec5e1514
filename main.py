from hogwild.main import main

raise SystemExit(main())
