from ui.web.main import main

main()
